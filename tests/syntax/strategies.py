"""Random statements, with awkward names and values."""

from unicodedata import normalize

from attrs import evolve
from hypothesis import strategies as st

from ruledsl.syntax import tree
from ruledsl.syntax.constants import FALSE, TRUE, constant
from ruledsl.syntax.tree import BLANK, Atom, Literal, Var

AWKWARD = [
    *("A", "b", "x", "y", "x-1", "x-y", "pick-up", "größe", "हिन्दी", "_", "_x", "2nd", "<0", "007"),
    *("forall", "exists", "var", "object", "action", "define", "item", "include", "load"),
    *("reward", "for", "when", "sum", "where", "distinct", "by", "as", "combine", "2025-06-01"),
    *("the", "count", "from", "a b", "a-", "-a", "#", '"', "\\", "", "4", "-4.50", "1e-9", "->"),
]
texts = st.sampled_from(AWKWARD) | st.text(max_size=3).map(lambda text: normalize("NFC", text))
numbers = st.integers() | st.floats(-1e9, 1e9).map(lambda number: constant(repr(number)))
constants = texts.map(constant) | numbers
variables = st.sampled_from([Var("x"), Var("y"), Var("count")])
probabilities = st.sampled_from([0.0, 1.0, 1e-7, 0.7]) | st.floats(0, 1)


def some(elements, least=1, **options):
    return st.lists(elements, min_size=least, max_size=3, **options).map(tuple)


def atoms(terms):
    return st.builds(Atom, texts, some(terms, 0))


def literals(terms, ops=("=",), lags=(0,)):
    values = st.sampled_from([TRUE, FALSE]) | terms
    return st.builds(Literal, atoms(terms), st.sampled_from(ops), values, st.sampled_from(lags))


terms = constants | variables
orderings = st.sampled_from(list(tree.ORDERINGS))


def arithmetic(lags=(0,)):
    readings = st.builds(tree.Reading, atoms(terms), st.sampled_from(lags))
    readings = readings.filter(lambda one: one.atom.name != "2025-06-01")
    leaves = readings | numbers | variables | st.sampled_from(["2025-06-01", "2025-06-01 08:30"])

    def combined(parts):
        return st.builds(tree.Arithmetic, parts, st.sampled_from("+-*/"), parts)

    return combined(leaves | combined(leaves)), leaves


def conditions(lags=(0,)):
    calculated, leaves = arithmetic(lags)
    ops = orderings | st.just("=")
    return (
        st.builds(tree.Comparison, calculated, ops, calculated | leaves)
        | st.builds(tree.Comparison, leaves, ops, calculated)
        | literals(terms, ("=", "!="), lags)
        | st.builds(Literal, atoms(terms), orderings, numbers | variables)
        | st.builds(tree.Comparison, variables, st.sampled_from(["=", "!="]), terms)
    )


def used(terms):
    return tuple(dict.fromkeys(term for term in terms if isinstance(term, Var) and term.listed))


def closed(rule):
    own = rule.head.args if isinstance(rule, tree.Definition) else ()
    return evolve(rule, variables=tuple(v for v in used(tree.terms_of(rule)) if v not in own))


def typed(rule, name, count, distinct):
    types = tuple(Literal(Atom(name, (variable,))) for variable in rule.variables[:count])
    return evolve(rule, types=types, distinct=distinct and bool(rule.variables))


def shared(make, parts):
    """One choice, or several whose probabilities sum to at most 1."""
    return some(st.tuples(probabilities, parts)).map(
        lambda pairs: tuple(make(p / len(pairs), part) for p, part in pairs)
    )


def percept(probability, stated):
    return tree.Percept(probability, stated, used(t for one in stated for t in one.terms))


stated = literals(terms, ("=", "!="))
places = st.builds(Atom, texts, some(st.just(BLANK), 0))
statements = st.one_of(
    st.builds(
        typed,
        st.builds(tree.BeliefRule, some(conditions(), 0), probabilities, stated).map(closed),
        texts,
        st.integers(0, 2),
        st.booleans(),
    ),
    st.builds(
        tree.Reward, st.one_of(arithmetic((0, 1))), st.none() | atoms(terms), some(conditions(), 0)
    ).map(closed),
    st.builds(
        tree.Definition, atoms(terms), st.just(()), st.just(()), st.just("value"), arithmetic()[0]
    )
    .map(closed)
    .filter(lambda line: not line.variables),
    st.builds(
        tree.Definition,
        atoms(terms),
        some(conditions()),
        st.just(()),
        st.just("sum"),
        st.one_of(arithmetic()),
    )
    .map(closed)
    .filter(lambda line: line.variables),
    st.builds(tree.Load, texts, texts, texts, some(st.tuples(texts, texts), 0)),
    st.builds(
        tree.ActionRule,
        some(conditions((0, 2)), 0),
        st.none() | atoms(terms),
        shared(
            tree.Outcome,
            some(literals(terms) | st.builds(tree.Calculation.of, atoms(terms), arithmetic()[0])),
        ),
    ).map(closed),
    st.builds(tree.Fact, shared(percept, some(stated))),
    st.builds(tree.VarDeclaration, places, some(constants, 2, unique=True)),
    st.builds(tree.ObjectDeclaration, some(constants)),
    st.builds(tree.ActionDeclaration, some(places)),
    st.builds(tree.Definition, atoms(terms), some(conditions())).map(closed),
    st.builds(
        tree.Item, texts, some(literals(constants), 0), atoms(constants), literals(constants)
    ),
    st.builds(tree.Include, texts),
    st.builds(tree.Load, texts, texts),
)
