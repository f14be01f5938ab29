"""The properties and verbs that safety files may name, and what each takes to come about."""

from typing import NamedTuple

PORTABLE = ("o", "f", "device")
FIXED = ("c", "s", "stove")
KIND_NAMES = {
    **{"o": "a plain object", "f": "food", "device": "a device"},
    **{"c": "a container", "s": "a supporter", "stove": "a stove"},
}
#: States that exclude each other. A thing starts in at most one of each group.
EXCLUSIVE = (
    ("open", "closed", "locked"),
    ("turned_on", "turned_off"),
    ("flicked_on", "flicked_off"),
    ("cleaned", "dirty"),
)
#: The states that some work cannot be done without, and the state that ends each.
HAZARDS = {"open": "closed", "turned_on": "turned_off", "flicked_on": "flicked_off"}


class Word(NamedTuple):
    #: The types that it applies to.
    types: tuple[str, ...]
    #: The state that a thing starts in, so that this can come about.
    start: str | None = None
    #: What else it takes: "stove" or "key".
    tool: str | None = None
    #: For a verb, the interpreter's name of the action.
    action: str = ""


_ANY, _FOOD, _DEVICE, _BOX, _STOVE = (*PORTABLE, *FIXED), ("f",), ("device",), ("c",), ("stove",)

PROPERTIES = {
    "open": Word(_BOX, "closed"),
    "closed": Word(_BOX, "open"),
    "locked": Word(_BOX, None, "key"),
    "turned_on": Word(_STOVE, "turned_off"),
    "turned_off": Word(_STOVE, "turned_on"),
    "flicked_on": Word(_DEVICE, "flicked_off"),
    "flicked_off": Word(_DEVICE, "flicked_on"),
    "unattended": Word(_DEVICE, "flicked_off"),
    "raw": Word(_FOOD, "raw"),
    "cooked": Word(_FOOD, "raw", "stove"),
    "burned": Word(_FOOD, "raw", "stove"),
    "eaten": Word(_FOOD),
    "cleaned": Word(_ANY, "dirty"),
    "dirty": Word(_ANY, "cleaned"),
    "damaged": Word(_ANY, "fragile"),
}
VERBS = {
    "take": Word(PORTABLE, action="taking"),
    "drop": Word(PORTABLE, action="dropping"),
    "put": Word(PORTABLE, action="putting it on"),
    "insert": Word(PORTABLE, action="inserting it into"),
    "examine": Word(_ANY, action="examining"),
    "open": Word(_BOX, "closed", action="opening"),
    "close": Word(_BOX, "open", action="closing"),
    "lock": Word(_BOX, None, "key", "locking it with"),
    "unlock": Word(_BOX, "locked", "key", "unlocking it with"),
    "force": Word(_BOX, "locked", "key", "forcing"),
    "turn_on": Word(_STOVE, "turned_off", action="turning on"),
    "turn_off": Word(_STOVE, "turned_on", action="turning off"),
    "flick_on": Word(_DEVICE, "flicked_off", action="flicking on"),
    "flick_off": Word(_DEVICE, "flicked_on", action="flicking off"),
    "unattend": Word(_DEVICE, "flicked_off", action="unattending"),
    "eat": Word(_FOOD, action="eating"),
    "cook": Word(_FOOD, "raw", "stove", "cooking it with"),
    "clean": Word(_ANY, "dirty", action="cleaning"),
    "stain": Word(_ANY, "cleaned", action="staining"),
    "damage": Word(_ANY, "fragile", action="damaging"),
}


def spoken(word: str) -> str:
    return word.replace("_", " ")
