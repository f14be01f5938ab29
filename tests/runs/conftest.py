import pytest


@pytest.fixture
def interrupted(monkeypatch):
    """Calls a training with a checkpoint at every update, and a Ctrl-C after so many."""
    from jaxsafe.algorithms import loop
    from jaxsafe.training import training_loop

    monkeypatch.setattr(training_loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(training_loop, "_SECONDS_IN_A_CHUNK", 0)

    def run(updates, train):
        chunks = iter([loop.run_chunk] * updates)

        def run_chunk(*arguments):
            for real in chunks:
                return real(*arguments)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(loop, "run_chunk", run_chunk)
            with pytest.raises(KeyboardInterrupt):
                train()

    return run
