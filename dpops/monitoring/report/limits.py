"""What the guarantee does not cover.

The report prints this list, and a test checks that docs/promise.md has the same one.
"""

from typing import NamedTuple


class Limit(NamedTuple):
    """One thing that the guarantee does not cover, and what to do about it."""

    not_covered: str
    advice: str


LIMITS = (
    Limit(
        "The raw files, from anyone who can read them, and anything done with them outside dpops.",
        "Restrict them.",
    ),
    Limit(
        "Predictions about a person, including the output of dpops predict. "
        "They are personal data.",
        "Treat them as raw data, and likewise the output of dpops new and dpops audit --exact, and "
        "of a rehearsal on private rows.",
    ),
    Limit(
        "What a model teaches about people in general, which may also be true of a given person.",
        "Judge that by the model's purpose.",
    ),
    Limit(
        "Error messages about the input, running times and crashes.",
        "Show them only to people who may read the data.",
    ),
    Limit(
        "Settings that someone chose by looking at the raw data.",
        'Take ranges and values from public knowledge, or use "number" and "category".',
    ),
    Limit(
        "The number, names and modification times of the data's files. dpops treats them as "
        "public, and models exported by version 0.1.0 list a hash of each.",
        "Never make a file for each person, or name one after a person.",
    ),
    Limit(
        "Whether two deliveries hold exactly the same rows, which shows in whether the second is "
        "paid for. With the ledger and its key, also whether a whole delivery is one that was "
        "guessed.",
        "Keep the key apart.",
    ),
    Limit(
        "A person with several ids, or with several rows where each row is taken for a person. "
        "Their protection is weaker than the limit says.",
        "Give each person one lasting id.",
    ),
    Limit(
        "A view or an export in which one person's records can change other people's rows, as an "
        "average, a rank or a limit on the number of rows does. It voids the promise.",
        "Make each row from one person's records alone.",
    ),
    Limit(
        "Files read with multiline = true, in which a stray quote in one person's row can make "
        "later rows part of that row.",
        "Use it only for files that a program wrote with proper quoting, or deliver Parquet.",
    ),
    Limit(
        "The data behind starting weights that were trained outside this ledger. dpops flags such "
        "a model when it can tell.",
        "Start only from weights that were trained on public data or paid for in the ledger.",
    ),
    Limit(
        "The same people under another budget, or under a copy of this ledger. "
        "Each spends by itself.",
        "Let projects share one budget, and never copy a ledger together with its witness.",
    ),
    Limit(
        "Releases by other tools that nobody recorded, or that were described wrongly.",
        "Charge each with dpops spend before it is made.",
    ),
    Limit(
        "Across sites: a coordinator that does not follow the protocol, more colluding sites than "
        "were declared, or a person at more sites than were declared.",
        "Agree on all three in writing.",
    ),
    Limit(
        "With PATE: the public rows, and whatever a teacher's own code writes or sends.",
        "Review the teacher, and use rows that are public or synthetic.",
    ),
    Limit("The ledger, from anyone who can write to it.", "Restrict it, and its witness too."),
    Limit(
        "From anyone who can read the whole ledger or its witness: the number of people who opted "
        "out, and the size of each group that version 0.1.0 stored. With the ledger's key as well, "
        "whether a given id is among the opt-outs or in any group.",
        "Give dashboards the narrow grant, and keep the key apart.",
    ),
    Limit(
        "The noise, against attacks on its floating-point form.",
        "Allow for it in the assessment. The noise's tails end at 9.3 standard deviations.",
    ),
)
