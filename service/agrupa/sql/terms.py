"""SQL expressions, built without sqlglot's copying. A term is an expression, a number, or a value's name."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

from sqlglot import exp

Term = Any
# Longer sums and lists are nested, since databases limit both an expression's depth and a function's arguments.
_LONGEST = 50


def node(term: Term) -> Any:
    """The term as an expression. A float gets an exponent, which makes it a double and not a decimal."""
    if isinstance(term, str):
        return exp.Column(this=exp.Identifier(this=term, quoted=False))
    if term is None:
        return exp.Null()
    if not isinstance(term, int | float):
        return term
    digits = str(abs(term)) if isinstance(term, int) else repr(abs(float(term)))
    literal = exp.Literal(
        this=digits if isinstance(term, int) or "e" in digits else f"{digits}e0", is_string=False
    )
    return exp.Paren(this=exp.Neg(this=literal)) if term < 0 else literal


def text(value: str) -> Any:
    """A string literal."""
    return exp.Literal(this=value, is_string=True)


def _operand(term: Term) -> Any:
    own = node(term)
    return (
        exp.Paren(this=own)
        if isinstance(own, exp.Binary | exp.Not) and not isinstance(own, exp.Func)
        else own
    )


def _binary(kind: Any, left: Term, right: Term) -> Any:
    return kind(this=_operand(left), expression=_operand(right))


equal = partial(_binary, exp.EQ)
unequal = partial(_binary, exp.NEQ)
below = partial(_binary, exp.LT)
at_most = partial(_binary, exp.LTE)


def _is(term: Term, number: float) -> bool:
    return isinstance(term, int | float) and term == number


def minus(left: Term, right: Term) -> Term:
    """left − right."""
    return left if _is(right, 0) else _binary(exp.Sub, left, right)


def times(left: Term, right: Term) -> Term:
    """left · right."""
    return left if _is(right, 1) else _binary(exp.Mul, left, right)


def over(left: Term, right: Term) -> Term:
    """left / right, of which one is a double. It is NULL where `right` is 0."""
    if _is(right, 1):
        return left
    divisor = right if isinstance(right, int | float) else exp.Nullif(this=node(right), expression=node(0))
    return exp.Div(this=_operand(left), expression=_operand(divisor), typed=True, safe=False)


def _nested(join: Callable[[Sequence[Term]], Term], terms: Iterable[Term]) -> Term:
    terms = list(terms)
    while len(terms) > 1:
        runs = (terms[start : start + _LONGEST] for start in range(0, len(terms), _LONGEST))
        terms = [join(run) if len(run) > 1 else run[0] for run in runs]
    return terms[0]


def _chained(kind: Any, terms: Sequence[Term]) -> Term:
    return reduce(lambda left, right: kind(this=left, expression=right), map(_operand, terms))


def total(terms: Iterable[Term]) -> Term:
    """Their sum, which is 0 for none."""
    return _nested(partial(_chained, exp.Add), list(terms) or [0.0])


def weighted_sum(terms: Iterable[Term], weights: Iterable[float]) -> Term:
    """Σ term · weight, without the terms of no weight."""
    return total(times(term, float(weight)) for term, weight in zip(terms, weights, strict=True) if weight)


def all_of(conditions: Iterable[Term]) -> Term:
    """AND, of at least one."""
    return _nested(partial(_chained, exp.And), conditions)


def any_of(conditions: Iterable[Term]) -> Term:
    """OR, of at least one."""
    return _nested(partial(_chained, exp.Or), conditions)


def _extreme(kind: Any, terms: Iterable[Term]) -> Term:
    return _nested(lambda run: kind(this=node(run[0]), expressions=list(map(node, run[1:]))), terms)


# Dialects differ on NULL among the terms.
least = partial(_extreme, exp.Least)
greatest = partial(_extreme, exp.Greatest)


def _function(kind: Any, term: Term) -> Any:
    return kind(this=node(term))


absolute = partial(_function, exp.Abs)
logarithm = partial(_function, exp.Ln)
root = partial(_function, exp.Sqrt)
sine = partial(_function, exp.Sin)
cosine = partial(_function, exp.Cos)


def power(term: Term, exponent: float) -> Term:
    """term ^ exponent."""
    return exp.Pow(this=_operand(term), expression=node(exponent))


def square(term: Term) -> Term:
    """term · term. That is faster and more exact than a power."""
    return times(term, term if isinstance(term, str) else node(term).copy())


def is_null(term: Term) -> Term:
    """term IS NULL."""
    return exp.Is(this=_operand(term), expression=exp.Null())


def or_else(term: Term, default: Term) -> Term:
    """The `default` in place of NULL."""
    return exp.Coalesce(this=node(term), expressions=[node(default)])


def case(branches: Iterable[tuple[Term, Term]], default: Term = None, subject: Term = None) -> Term:
    """The value of the first branch whose condition holds or, with a `subject`, equals that."""
    ifs = [exp.If(this=node(condition), true=node(value)) for condition, value in branches]
    if not ifs:
        return node(default)
    return exp.Case(
        this=None if subject is None else node(subject),
        ifs=ifs,
        default=None if default is None else node(default),
    )


def when(condition: Term, then: Term, otherwise: Term = None) -> Term:
    """A case with one branch."""
    return case([(condition, then)], otherwise)


def double(term: Term) -> Term:
    """The term as a floating-point number."""
    return exp.Cast(this=node(term), to=exp.DataType.build("double"))
