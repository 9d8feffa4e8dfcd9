"""Tokenization of rule text into statements."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import ThematicaError
from ..parameters import parse_number

MAX_TOKENS = 5_000
_OPERATOR_ALIASES = {
    "≤": "<=", "=<": "<=", "≥": ">=", "=>": ">=", "==": "=", "≠": "!=", "<>": "!=", "−": "-",
    "–": "-", "×": "*", "÷": "/", "**": "^", "&": "and", "&&": "and", "|": "or", "||": "or",
    "!": "not", "->": ":", "→": ":", "[": "(", "]": ")", "：": ":", "，": ",", "；": ";",
}  # fmt: skip
_OPERATORS = sorted(
    [*_OPERATOR_ALIASES, *"<>=+-*/^():,;.@", "<=", ">=", "!="], key=len, reverse=True
)
_NUMBER_PATTERN = (
    r"(?P<number>(?:\d+(?:{}\d+)?|\.\d+)(?:e[-+]?\d+)?)(?P<percent>\s*(?:%|per ?cent\b))?"
)
_NON_NUMBER_PATTERN = (
    r"(?P<word>(?:near|short-?wave)-infra-?red\w*|red-edge\b|[^\W\d][^\s!-/:-@\[-^`{-~{}]*)"
    .replace("{}", "≤≥≠−–×÷→：，；“”‘’")
    + r"""|(?P<text>"(?:[^"\\]|\\.)*"|'[^']*'|[“„][^“”]*[“”]|‘[^’]*’)"""
    + r"|(?P<colour>#[0-9a-f]{6}\b)|(?P<comment>#.*|//.*)"
    + f"|(?P<sign>{'|'.join(map(re.escape, _OPERATORS))})|(?P<stray>\\S)"
)  # fmt: skip
_TOKEN_PATTERN = re.compile(
    f"{_NUMBER_PATTERN.format('[.,]')}|{_NON_NUMBER_PATTERN}", re.IGNORECASE
)
_LIST_TOKEN_PATTERN = re.compile(
    f"{_NUMBER_PATTERN.format('[.]')}|{_NON_NUMBER_PATTERN}", re.IGNORECASE
)


class Token(NamedTuple):
    """A lexical token.

    Attributes:
        kind: "word", "text" (quoted), "number", "percent", "colour", "sign" or "end".
        text: The source text, without quotes.
        key: A word in lower case, or an operator's canonical spelling; otherwise empty.
        value: A number's value, with 5% as 0.05.
    """

    kind: str
    text: str
    key: str = ""
    value: float = 0.0


_END_TOKEN = Token("end", "")


def build_syntax_error(location: str, reason: str) -> ThematicaError:
    """Return the error for `reason` at `location`, such as "RULES, line 3"."""
    return ThematicaError(f"{location}: {reason}.")


def quote_name(name: str) -> str:
    """Return `name` as a quoted text token."""
    return '"' + re.sub(r'(["\\])', r"\\\1", " ".join(name.splitlines())) + '"'


class Statement:
    """A cursor over one statement's tokens. `location` has the form "RULES, line 3"."""

    def __init__(self, tokens: list[Token], location: str, indent: int) -> None:
        self.tokens, self.location, self.indent, self.position = tokens, location, indent, 0

    def peek_token(self, offset: int = 0) -> Token:
        """Return the token `offset` positions ahead, or an "end" token, without advancing."""
        return (
            self.tokens[self.position + offset]
            if self.position + offset < len(self.tokens)
            else _END_TOKEN
        )

    def read_token(self) -> Token:
        """Return the next token and advance."""
        token = self.peek_token()
        self.position += 1
        return token

    def accept_token(self, *keys: str) -> str:
        """Consume the next token and return its key if that is in `keys`; else an empty string."""
        return self.read_token().key if self.peek_token().key in keys else ""

    def require_token(self, key: str) -> None:
        """Consume the token `key`, or raise `ThematicaError`."""
        if not self.accept_token(key):
            raise self.build_unexpected_token_error(f"'{key}'")

    @property
    def is_exhausted(self) -> bool:
        return self.position >= len(self.tokens)

    def require_end(self) -> None:
        """Raise `ThematicaError` if any token remains."""
        if not self.is_exhausted:
            raise self.build_unexpected_token_error("the end of the line")

    def build_unexpected_token_error(self, expected: str) -> ThematicaError:
        """Return an error that contrasts `expected` with the next token."""
        actual = "the line ends" if self.is_exhausted else f"found '{self.peek_token().text[:40]}'"
        return self.build_error(f"expected {expected}, but {actual}")

    def build_error(self, reason: str) -> ThematicaError:
        """Return an error for `reason` at this statement's location."""
        return build_syntax_error(self.location, reason)


def tokenize_statements(text: str, source: str) -> Iterator[Statement]:
    """Split `text` at semicolons, and at line ends outside brackets.

    `source` names the text in messages. Statements on one line share its indent. Comments start
    with `#` or `//`.
    """
    tokens: list[Token] = []
    # For each open bracket, the word before it.
    brackets: list[str] = []
    location, indent = source, 0
    normalized_text = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", text))
    for line_number, line in enumerate(
        re.split("\r\n|[\r\n\u2028\u2029]", normalized_text), start=1
    ):
        if not tokens:
            location = f"{source}, line {line_number}"
            indent = len(line[: len(line) - len(line.lstrip())].expandtabs(4))
        offset = 0
        while match := (_LIST_TOKEN_PATTERN if brackets[-1:] == ["in"] else _TOKEN_PATTERN).search(
            line, offset
        ):
            offset = match.end()
            if match.lastgroup == "comment" or (match.lastgroup == "colour" and not tokens):
                break
            token = _build_token(match, location, brackets[-1] if brackets else "")
            if token.key == "(":
                brackets.append(tokens[-1].key if tokens else "")
            elif token.key == ")" and brackets:
                brackets.pop()
            if token.key != ";":
                tokens.append(token)
            elif brackets:
                tokens.append(Token("sign", ";", ","))
            elif tokens:
                yield Statement(tokens, location, indent)
                tokens = []
            if len(tokens) > MAX_TOKENS:
                raise build_syntax_error(
                    location, f"the limit is {MAX_TOKENS:,} words and signs in a statement"
                )
        if tokens and not brackets and tokens[-1].key not in ("and", "or"):
            yield Statement(tokens, location, indent)
            tokens = []
    if tokens:
        raise build_syntax_error(
            location, "a bracket is never closed" if brackets else "it ends too soon"
        )


def _build_token(match: re.Match[str], location: str, enclosing_function: str) -> Token:
    kind, text = match.lastgroup or "", match[0]
    if digits := match["number"]:
        if "," in digits and enclosing_function in ("min", "max"):
            raise build_syntax_error(
                location,
                f"'{digits}' is ambiguous here; use a decimal point, or a space after a comma",
            )
        value = parse_number(digits, location)
        # Round after dividing, so that 7% is the same float as 0.07.
        if kind == "percent":
            value = float(f"{value / 100:.15g}")
        return Token(kind, text, "", value)
    if kind == "word":
        return Token(kind, text, text.casefold())
    if kind == "sign":
        return Token(kind, text, _OPERATOR_ALIASES.get(text, text))
    if kind == "text":
        return Token(kind, re.sub(r'\\(["\\])', r"\1", text[1:-1]))
    if kind == "colour":
        return Token(kind, text.lower())
    if text in "\"'“„‘":
        raise build_syntax_error(location, "a quotation mark is never closed")
    raise build_syntax_error(
        location, f"{text!r} has no meaning here; a name that holds it needs quotes"
    )
