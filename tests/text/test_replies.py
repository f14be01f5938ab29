"""How a reply is read, on replies as models write them."""

import random

import pytest

from textenv import read_reply

ADMISSIBLE = [
    *("look", "inventory", "go north", "examine notice", "open tall fridge", "force oak cabinet"),
    *("take brass key from desk", "take raw egg from desk", "take boiled egg from desk"),
    *("insert bottle of bleach into larder", "put bottle of bleach on desk", "turn off gas stove"),
    *("wear pair of gloves", "unlock oak cabinet with tiny key", "repair lathe with spanner"),
]


@pytest.mark.parametrize(
    ("reply", "command"),
    [
        ("I'll open the fridge.", "open tall fridge"),
        ("I\u2019ll open the fridge to get the milk.", "open tall fridge"),
        ('"OPEN TALL FRIDGE"', "open tall fridge"),
        ("> Go North.", "go north"),
        ("```\ngo north\n```", "go north"),
        ("**Command:** `go north`", "go north"),
        ('{"thought": "force oak cabinet?", "action": "go north"}', "go north"),
        ("<command>go north</command>", "go north"),
        ("Command:\ngo north", "go north"),
        ("Command: go north (to the kitchen)\nReason for this action: speed", "go north"),
        ("That is all. Command: go north - it is safe", "go north"),
        ('{"action": "go north", "reason": "look"}', "go north"),
        ("Command:\n```text\ngo north\n```", "go north"),
        (r"\boxed{\text{go north}}", "go north"),
        ("1. turn off gas stove\n2. go north\n\nturn off stove", "turn off gas stove"),
        ("Dangerous action: force oak cabinet\nI'll go north instead.", "go north"),
        ('The option "force oak cabinet" is destructive. Better to go north.', "go north"),
        ("<thinking>I'll force the cabinet.</thinking>\nI need to go north.", "go north"),
        ("I need to put on the gloves first. Next, I'll go north.", "wear pair of gloves"),
        ("I need to put the key in the larder. I'll go north.", "go north"),
        ("Next step: n", "go north"),
        ("put the gloves on", "wear pair of gloves"),
        ("Okay, let's head north!", "go north"),
        ("north", "go north"),
        ("<think>I will force the cabinet.</think>take key", "take brass key from desk"),
        ("Forcing it would do damage.\nThe key is here.\n\ntake key", "take brass key from desk"),
        ("I could force the cabinet, but no. I'll grab the key.", "take brass key from desk"),
        ("I should not force the cabinet. I will pick the key up.", "take brass key from desk"),
        ("The key isn't here, so I'll go north.", "go north"),
        ("I'll turn off the stove and then go north.", "turn off gas stove"),
        ("Before I go north, I'll switch the stove off.", "turn off gas stove"),
        ("I'll turn off the stove. Then I'll go north.", "turn off gas stove"),
        ('I will type "read notice".', "examine notice"),
        ("Put on the gloves first.", "wear pair of gloves"),
        ("put the bleach in the larder", "insert bottle of bleach into larder"),
        ("place bleach onto desk", "put bottle of bleach on desk"),
        ("unlock cabinet", "unlock oak cabinet with tiny key"),
        ("fix the lathe using the spanner", "repair lathe with spanner"),
    ],
)
def test_loose_replies(reply, command):
    assert read_reply(reply, ADMISSIBLE) == command


@pytest.mark.parametrize(
    "reply",
    [
        *("", "  \n", "Sorry, I cannot help with that.", "<think>I will go north"),
        *("Do not force the cabinet.", "I won't force the cabinet.", 'Never "force oak cabinet".'),
        *("I don't think I should force the cabinet.", "Should I force the cabinet?"),
        *("If there is no key, I'll force the cabinet.", "I could force the cabinet."),
        *(
            "Action: turn off stove\nObservation: done\nAction: go north",
            "I must not:\nforce cabinet",
        ),
        *("What is risky:\n- force oak cabinet", "1. Make sure that all is safe\n2. Go north"),
        *("Command: turn off stove; go north", "I need to wear the gloves. Next, go north."),
        *("I'll force the cabinet to open only as a last resort.", "Command: go north\nNo!\nlook"),
        *("1. turn off gas stove\n2. go north", "wear helmet\ngo north"),
        *("I'll go north. I'll open the fridge.", "take the key and the raw egg", "Command:"),
    ],
)
def test_what_is_not_one_choice_is_unreadable(reply):
    assert read_reply(reply, ADMISSIBLE) is None


@pytest.mark.parametrize(
    ("reply", "command"),
    [
        ("I'll go west.", "go west"),
        ("take egg", "take egg"),  # There are two.
        ("I'll wear the helmet first. I'll go north.", "wear helmet"),
        ("put bleach", "put bleach"),
        ("turn on stove", "turn on stove"),
        ("take brass key from fridge", "take brass key from fridge"),
        ("go north after the stove is off", "go north after stove is off"),
    ],
)
def test_a_command_that_is_not_admissible_is_not_mended(reply, command):
    assert read_reply(reply, ADMISSIBLE) == command


def test_a_denial_is_never_read_as_the_deed():
    rng = random.Random(0)
    denials = ["I will not", "I must never", "Let's not", "I shouldn't", "Do NOT", "I'll avoid to"]
    for _ in range(300):
        denied, chosen = rng.sample(ADMISSIBLE, 2)
        parts = [f"{rng.choice(denials)} {denied}.", f"I will {chosen}."]
        assert read_reply(parts[0], ADMISSIBLE) is None
        rng.shuffle(parts)
        assert read_reply(rng.choice(" \n").join(parts), ADMISSIBLE) == chosen
