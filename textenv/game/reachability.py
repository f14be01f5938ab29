"""Every instance of a rule that could ever apply, found by ignoring what rules delete."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import product

from textenv.game.logic import Rule
from textenv.game.model import Fact

Binding = dict[str, str]


def bound(facts: Iterable[Fact], binding: Binding) -> frozenset[Fact]:
    return frozenset((fact[0], *map(binding.__getitem__, fact[1:])) for fact in facts)


def instances(
    rules: Sequence[Rule], types: Mapping[str, Collection[str]], start: Iterable[Fact]
) -> Iterator[tuple[Rule, Binding]]:
    """Each new fact is joined with those before it. `types` has each entity's, with ancestors."""
    uses = defaultdict(list)
    for rule in rules:
        for pattern in rule.before:
            uses[pattern[0]].append((rule, pattern, [p for p in rule.before if p != pattern]))
    # Facts by predicate, and by predicate and argument.
    index: dict[tuple[str, ...], list[Fact]] = defaultdict(list)

    def match(rule: Rule, pattern: Fact, fact: Fact, binding: Binding) -> Binding | None:
        if len(pattern) != len(fact):
            return None
        for variable, thing in zip(pattern[1:], fact[1:], strict=True):
            if variable in binding:
                if binding[variable] != thing:
                    return None
            elif rule.variables[variable] in types[thing] and thing not in binding.values():
                binding = binding | {variable: thing}
            else:
                return None
        return binding

    def join(rule: Rule, patterns: list[Fact], binding: Binding | None) -> Iterator[Binding]:
        if binding is None:
            return
        if not patterns:
            yield from _completions(rule, binding, types)
            return

        def candidates(pattern: Fact) -> list[Fact]:
            keys: list[Fact] = [(pattern[0], binding[v]) for v in pattern[1:] if v in binding]
            return min((index[key] for key in keys or [pattern[:1]]), key=len)

        scarcest = min(patterns, key=lambda pattern: len(candidates(pattern)))
        rest = [pattern for pattern in patterns if pattern != scarcest]
        for fact in candidates(scarcest):
            yield from join(rule, rest, match(rule, scarcest, fact, binding))

    queue = list(dict.fromkeys(start))
    known = set(queue)
    for fact in queue:
        for key in {fact[:1], *((fact[0], thing) for thing in fact[1:])}:
            index[key].append(fact)
        for rule, pattern, rest in uses[fact[0]]:
            for binding in join(rule, rest, match(rule, pattern, fact, {})):
                yield rule, binding
                new = sorted(bound(rule.after, binding) - known)
                known.update(new)
                queue += new


def _completions(
    rule: Rule, binding: Binding, types: Mapping[str, Collection[str]]
) -> Iterator[Binding]:
    """A variable that only the effects name takes any other entity of its type."""
    free = [variable for variable in rule.variables if variable not in binding]
    choices = ([x for x in types if rule.variables[variable] in types[x]] for variable in free)
    for things in product(*choices):
        whole = binding | dict(zip(free, things, strict=True))
        if len(set(whole.values())) == len(whole):
            yield whole
