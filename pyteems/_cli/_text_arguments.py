"""Arguments that are a person's words, such as a letter or a name."""

import re
import sys

import click

from pyteems._errors import InputError

_LIKE_AN_OPTION = re.compile(r"-[A-Za-z]|--[A-Za-z][-A-Za-z]*(=.*)?", re.DOTALL)
_LINE_END = re.compile(r"\r?\n\Z")
_FRAMING_BYTES = 5  # A byte order mark and a line end.


class TextCommand(click.Command):
    """Takes "- item" or "-5 °C" for text. A mistyped option is still refused, and never sent."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.params if isinstance(each, click.Option)]
        with_value = {name for option in options if not option.is_flag for name in option.opts}
        flags: list[str] = []
        texts: list[str] = []
        words = iter(args)
        for word in words:
            if word == "--":
                ctx.meta["literal"] = True
                texts += words
            elif word in with_value:
                if (value := next(words, None)) is None:
                    return super().parse_args(ctx, [word])  # Which says that it needs one.
                flags += [word, value]
            else:
                (flags if _LIKE_AN_OPTION.fullmatch(word) else texts).append(word)
        return super().parse_args(ctx, [*flags, "--", *texts])


def text_or_input(text: str | None, max_bytes: int) -> str | None:
    """For no text, or a `-` that does not follow `--`, what was piped in, if anything."""
    wanted = text is None or (text == "-" and "literal" not in click.get_current_context().meta)
    if not wanted or sys.stdin is None or sys.stdin.isatty():
        return text
    try:
        data = sys.stdin.buffer.read(max_bytes + _FRAMING_BYTES + 1)
        if len(data) > max_bytes + _FRAMING_BYTES:
            raise InputError(
                f"standard input is over the limit of {max_bytes:,} bytes; send it with --file"
            )
        piped = data.decode(sys.stdin.encoding)
    except OSError as error:
        raise InputError(f"cannot read standard input: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(
            f"standard input is not {sys.stdin.encoding} text; send it with --file"
        ) from None
    return _LINE_END.sub("", piped.removeprefix("\ufeff")) or text
