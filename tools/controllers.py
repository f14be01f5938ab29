"""Bundle the policies of runs as the pretrained controllers.

    jaxsafe train Hopper --out runs/Hopper
    python tools/controllers.py runs/Hopper

Another controller makes other data: run tools/levels.py again, with a new version.
"""

import sys

import jaxsafe
from jaxsafe.storage.pretrained import save_pretrained


def main(folders: list[str]) -> None:
    for folder in folders:
        manifest = jaxsafe.load_run(folder).manifest
        usual = jaxsafe.make_learner(*jaxsafe.make(manifest.id), "ppo-lag").settings
        stored = type(usual).model_validate(manifest.settings)
        if (manifest.algo, manifest.seeds[0], stored) != ("ppo-lag", 0, usual):
            sys.exit(f"{folder} is not what `jaxsafe train {manifest.id}` gives today.")
        save_pretrained(manifest.id, jaxsafe.load_policy(folder), f"jaxsafe train {manifest.id}")


if __name__ == "__main__":
    main(sys.argv[1:])
