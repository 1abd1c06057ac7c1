"""Which argument of a user's class gets the channels, and which the ratio. Its name decides, never its position."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from sweep.base.errors import InputError

CHANNELS, OUT_CHANNELS, RATIO = WORDS = ("channels", "out_channels", "ratio")
RATIO_NAMES = ("ratio", "reduction", "reduction_ratio", "r")
_WIDTH = r"(c|ch|chs|chn|chan|chans|channels?|planes?|dims?|feats?|features?)"
TAKES_CHANNELS = re.compile(
    rf"((in|input|n|num|gate|embed|feature)_?)?{_WIDTH}|{_WIDTH}_?(in|num|size)|c1|inp|nin|nf|d_model", re.IGNORECASE
)
TAKES_OUT_CHANNELS = re.compile(rf"(out|output)_?{_WIDTH}|{_WIDTH}_?out|c2|oup|ouc|nout", re.IGNORECASE)
LEAST_WIDTH = 8  # a smaller default, as in `dim=1`, is no number of channels
LITERALS = (ast.Constant, ast.Tuple, ast.List, ast.Load, ast.UnaryOp, ast.USub)
ARITHMETIC = (ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv)

Defaults = dict[str, ast.expr | None]  # by argument, in their order


@dataclass(frozen=True)
class Call:
    arguments: tuple[tuple[str, str], ...]  # name, or "" where it is unknown, and an expression over WORDS
    is_plain: bool  # format 1 would have made the same call
    others: tuple[str, ...] | None = ()  # the arguments that it leaves open; None where the class's are unknown

    def is_open_to(self, name: str) -> bool:
        return name in self.others if self.others is not None else all(key for key, _ in self.arguments)

    def __str__(self) -> str:
        return _written(self.arguments)

    @property
    def constants(self) -> str:
        return _written(tuple(pair for pair in self.arguments if pair[1] not in WORDS))

    @property
    def takes_ratio(self) -> bool:
        return any(_uses_ratio(value) for _, value in self.arguments)


def _written(arguments: tuple[tuple[str, str], ...]) -> str:
    return ", ".join(f"{name}={value}" if name else value for name, value in arguments)


def bind(
    file: Path, name: str, classes: dict[str, ast.ClassDef], brackets: str | None, *, with_ratio: bool, replacing: bool
) -> Call:
    """What `brackets` spell out comes first. A block that is `replacing` another gets the rest from that one's call."""
    place = f"{file}:{name}"
    positional, named = _spelled(place, brackets)
    init = _init_of(name, classes)
    if init is None:
        if brackets is None and not replacing:
            raise InputError(
                f'{place}: its arguments are not in its file. Spell the call out: "{file.name}:{name}(channels)"'
            )
        if brackets is None:  # a subclass of one of Ultralytics' blocks
            named = {"c1": CHANNELS, "c2": OUT_CHANNELS}
        arguments = (*(("", value) for value in positional), *named.items())
        return Call(arguments, is_plain=arguments == (("", CHANNELS),), others=None)

    defaults = _defaults(init)
    given = dict(zip(defaults, positional, strict=False))
    if len(positional) > len(defaults) or any(
        key in given or not (key in defaults or init.args.kwarg) for key in named
    ):
        raise InputError(f"{place}: {brackets} does not fit its arguments, which are ({', '.join(defaults)})")
    given |= named
    for key, default in defaults.items():
        meaning = None if key in given else _meaning(key, default, init, [*given.values()])
        if meaning == CHANNELS or (meaning == RATIO and with_ratio) or (meaning == OUT_CHANNELS and replacing):
            given[key] = meaning
        elif meaning == OUT_CHANNELS and (default is None or ast.unparse(default) != "None"):
            given[key] = CHANNELS
    unclear = [key for key, default in defaults.items() if default is None and key not in given]
    if unclear and not replacing:
        example = ", ".join(f"{key}=..." for key in unclear)
        raise InputError(
            f"{place}: it is unclear what {' and '.join(unclear)} should get. Spell the call out, with "
            f'channels, ratio or a value in place of the dots: "{file.name}:{name}({example})"'
        )
    arguments = tuple((key, given[key]) for key in dict.fromkeys([*defaults, *given]) if key in given)
    return Call(arguments, given == _as_format_1(defaults), tuple(key for key in defaults if key not in given))


def _as_format_1(defaults: Defaults) -> dict[str, str]:
    first, *others = defaults or [""]
    ratios = [key for key in others if key in RATIO_NAMES] + [key for key in others if defaults[key] is None]
    return {first: CHANNELS} | dict.fromkeys(ratios[:1], RATIO)


def _spelled(place: str, brackets: str | None) -> tuple[list[str], dict[str, str]]:
    try:
        call = ast.parse(f"f{brackets or '()'}", mode="eval").body
    except SyntaxError as error:
        raise InputError(f"{place}{brackets}: {error.msg}") from None
    is_call = isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and all(k.arg for k in call.keywords)
    if not is_call or not isinstance(call, ast.Call):
        raise InputError(f"{place}{brackets}: write one call, such as (channels, groups=8)")
    for node in (node for value in (*call.args, *(k.value for k in call.keywords)) for node in ast.walk(value)):
        if not isinstance(node, LITERALS + ARITHMETIC) and getattr(node, "id", None) not in WORDS:
            raise InputError(
                f"{place}{brackets}: only literals, {', '.join(WORDS)} and + - * / // may stand in the brackets"
            )
    return [*map(ast.unparse, call.args)], {str(k.arg): ast.unparse(k.value) for k in call.keywords}


def _init_of(name: str, classes: dict[str, ast.ClassDef]) -> ast.FunctionDef | None:
    """None if the files do not show the class's arguments."""
    lineage = [name]
    for current in lineage:
        for member in classes[current].body if current in classes else ():
            if isinstance(member, ast.FunctionDef) and member.name == "__init__":
                return None if member.args.vararg and len(member.args.args) == 1 else member
        bases = (ast.unparse(base).rpartition(".")[2] for base in getattr(classes.get(current), "bases", ()))
        lineage += [base for base in bases if base not in lineage]
    if set(lineage) - {"Module", *classes}:
        return None
    return cast(ast.FunctionDef, ast.parse("def __init__(self): ...").body[0])


def _defaults(init: ast.FunctionDef) -> Defaults:
    signature = init.args
    ordered = [*signature.posonlyargs, *signature.args]
    values = [None] * (len(ordered) - len(signature.defaults)) + signature.defaults + signature.kw_defaults
    pairs = zip([*ordered, *signature.kwonlyargs], values, strict=True)
    return {argument.arg: value for argument, value in list(pairs)[1:]}


def _meaning(name: str, default: ast.expr | None, init: ast.FunctionDef, taken: list[str]) -> str | None:
    """`taken` is what other arguments get."""
    value = default.value if isinstance(default, ast.Constant) else default

    def is_at_least(least: int) -> bool:
        return value is None or (isinstance(value, int | float) and value is not True and value >= least)

    if name in RATIO_NAMES:
        is_free = not any(map(_uses_ratio, taken))
        return RATIO if is_free and is_at_least(1) and _divides(name, init) else None
    if not is_at_least(LEAST_WIDTH):
        return None
    if CHANNELS not in taken and TAKES_CHANNELS.fullmatch(name):
        return CHANNELS
    return OUT_CHANNELS if TAKES_OUT_CHANNELS.fullmatch(name) or (name, default) == ("planes", None) else None


def _uses_ratio(expression: str) -> bool:
    return any(getattr(node, "id", None) == RATIO for node in ast.walk(ast.parse(expression)))


def _divides(name: str, init: ast.FunctionDef) -> bool:
    """Unless it is used in other arithmetic alone: `ratio` may be a factor, and `r` a kernel's size."""

    def holds(node: ast.AST) -> bool:
        return any(name in (getattr(part, "id", None), getattr(part, "attr", None)) for part in ast.walk(node))

    uses = [node for node in ast.walk(init) if isinstance(node, ast.BinOp) and holds(node)]
    return not uses or any(isinstance(node.op, ast.Div | ast.FloorDiv) and holds(node.right) for node in uses)
