"""Puts an author's text into Markdown so that it reads as written and can do nothing."""

import re

_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
# What some dialect of Markdown, or a template engine run over it, gives a meaning to. Character
# references are the one escape that all of them honour.
_SPECIAL = re.compile(
    r"""[&<>\\`*{}|$~\#]
    | (?<![^\W_])_ | _(?![^\W_])                      # Emphasis, but not a_name.
    | \](?=\ ?[(\[:]) | :(?=//) | (?<=www)\.          # Links.
    | ^[-+=:!?\[](?![a-z\d]) | ^\d(?=\d*[.)](\ |$))   # Lists, rules and other blocks.
    """,
    re.VERBOSE,
)
_UNSAFE_IN_SPAN = re.compile(r"<[^ =]|[`|\\]|\{[{%#]")


def one_line(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda match: f"&#{ord(match[0])};", text)


def code(text: str) -> str:
    text = one_line(text)
    return f"<code>{_escaped(text)}</code>" if _UNSAFE_IN_SPAN.search(text) else f"`{text}`"


def inline(text: str) -> str:
    """On one line, as in a table. Only backtick code spans keep their meaning."""
    pieces = _CODE_SPAN.split(one_line(text))
    spans = [code(span) if span.strip() else " " for span in pieces[2::3]]
    return "".join(
        _escaped(prose) + span for prose, span in zip(pieces[::3], [*spans, ""], strict=True)
    )


def paragraphs(text: str) -> str:
    return "\n\n".join(map(inline, re.split(r"\n\s*\n|\n(?=\s*[-*] )", text)))


def fenced(text: str) -> str:
    """One line of a code block, which cannot end the block or open a template's tag."""
    return re.sub(r"(?<=\{)(?=[{%#])|(?<=``)(?=`)", " ", one_line(text))


def first_sentence(text: str) -> str:
    text = one_line(text)
    masked = _CODE_SPAN.sub(lambda span: "x" * len(span[0]), text)
    end = re.search(r"\.(?= [^a-z])", masked)
    return text[: end.end()] if end else text
