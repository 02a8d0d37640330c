"""Writes the text of a program's backward pass."""

import re
from collections.abc import Sequence

from ._native import Error, Program

_STRING = "|".join(rf"{quote}(?:\\.|.)*?{quote}" for quote in ('"""', "'''", '"', "'"))
# Comments, line ends that follow a backslash, and the invisible spaces that text may hold.
_BLANK = r"#[^\r\n]*|\\(?:\r\n|\r|\n)|[\u200b\ufeff]"
_STRING_OR_BLANK = re.compile(f"({_STRING})|{_BLANK}", re.DOTALL)
_RETURN = re.compile(r"\s*return\b")
# The targets of `=`, or of an update such as `+=`. A comparison does not match.
_ASSIGNMENT = re.compile(r"(.*?)(?:\*\*|//|[-+*/%^@&|\u2212\xd7\xb7\u22c5\xf7])?(?<![<>!=])=(?!=)")


def backward_text(
    program: Program, outputs: Sequence[int], inputs: Sequence[int]
) -> tuple[str, list[str]]:
    """A program that returns the gradients to some `inputs`, from heads on some `outputs`.

    Both are positions. It takes the inputs of `program` and the heads, whose names come second.
    """
    prefix = "_"
    while prefix in program.text:
        prefix += "d"
    results = [f"{prefix}out{position}" for position in range(len(program.outputs))]
    heads = [f"{prefix}head{position}" for position in outputs]

    # Defined above the text, these see the input and the built-in `grad`, whatever the text goes on
    # to do with those names. The input is a default, since a `def` that read it would get a warning
    # if the text assigned to it.
    y, head, variable = f"{prefix}y", f"{prefix}head", f"{prefix}x"
    lines = [
        f"def {prefix}to{x}({y}, {head}, {variable}={program.inputs[x]}):"
        f" return grad({y}, {variable}, head={head})"
        for x in inputs
    ]
    lines.append(_naming_outputs(program.text, results))
    for x in inputs:
        terms = (f"{prefix}to{x}({results[k]}, {h})" for k, h in zip(outputs, heads, strict=True))
        lines.append(f"{prefix}grad{x} = {' + '.join(terms)}")
    lines.append("return " + ", ".join(f"{prefix}grad{x}" for x in inputs))
    return "\n".join(lines), heads


def _naming_outputs(text: str, names: list[str]) -> str:
    """The text, made to assign its outputs to `names` rather than to return them."""
    outline = _outline(text)
    end = len(re.sub(r"[\s;]", " ", outline).rstrip())
    start = max(outline.rfind(separator, 0, end) for separator in ";\r\n") + 1
    if assignment := _ASSIGNMENT.match(outline, start, end):
        subscript = outline.find("[", start, assignment.end(1))
        before, value = text[:end] + "\n", text[start : max(subscript, 0) or assignment.end(1)]
    else:
        keyword = _RETURN.match(outline, start, end)
        before, value = text[:start], text[keyword.end() if keyword else start : end]
    # One output may be a value or a list of one, as from a function. Only the parser can tell.
    if len(names) == 1 and _parses(f"{before}{names[0]} = -({value})"):
        return f"{before}{names[0]} = {value}"
    return f"{before}{', '.join(names)}, = {value}"


def _parses(text: str) -> bool:
    try:
        Program(text)
    except Error:
        return False
    return True


def _outline(text: str) -> str:
    """The text with blanks as spaces, and with dots for strings and all that is inside brackets."""
    characters, depth = [], 0
    for character in _STRING_OR_BLANK.sub(lambda it: ("." if it[1] else " ") * len(it[0]), text):
        depth -= character in ")]"
        characters.append("." if depth else character)
        depth += character in "(["
    return "".join(characters)
