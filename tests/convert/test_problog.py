"""ProbLog import."""

import pytest

import ruledsl


@pytest.fixture
def imported(write):
    return lambda text: ruledsl.import_model(write("model.pl", text))


@pytest.mark.parametrize(
    "text, line",
    [
        ("0.3::a. b :- not a.", "~a -> b"),
        ("0.3::a. 0.2::a.", "-0.2-> a"),
        ("a. b. 1/4::\\+a <- b.", "b -0.25-> ~a"),
        ("p('New York'). q(X) :- p(X), X \\= 'it''s'.", 'forall x. p(x) & x != "it\'s" -> q(x)'),
        ("p(1). q(X) :- p(Y), Y = X, 0 < X.", "forall y. p(y) & y > 0 -> q(y)"),
        ("p(x). q(X) :- p(X).", "forall x_2. p(x_2) -> q(x_2)"),
        ("a. b. c :- a; b.", "b -> c"),
        ("p(a,b). q(X) :- p(X,X), \\+p(X,_).", "forall x. p(x, x) & ~q_unless(x) -> q(x)"),
        (
            "0.2::c(r); 0.5::c(g).",
            "-> 0.2: c_choice = r | 0.5: c_choice = g | 0.3: c_choice = none",
        ),
        ("w(a,4). P::k(I) :- w(I,W), P is 1/W.", "w(a, 4) -0.25-> k(a)"),
        ("o(a). 0.5::s(_). evidence(s(X),false) :- o(X).", "~s(a)"),
        ("0.5::p(0). p(N) :- N > 0, M is N-1, p(M). query(p(3)).", "object 1 2 3"),
        ("0.5::p(a). q :- call(p, X).", "forall x. p(x) -> q"),
        ("p(1). q(X) :- member(X,[1,2]), p(X).", "forall x. listed(x) & p(x) -> q(x)"),
        ("member(X,[X|_]). member(X,[_|T]) :- member(X,T). p(X) :- member(X,[a]).", "p(a)"),
        ("n(2). 0.5::c(I) :- n(N), between(1,N,I). query(c(_)).", "between(1, 2, 2)"),
        ("p(1). p('1').", "p(\"'1'\")"),
        ("a :- fail. query(a).", "-0-> a"),
        ("0.3::a. 0.3::a.", "-0.3-> a  # ruledsl: ignore[duplicate-rule]"),
        ("e(1,1). e(1,2). query(e(X,X)).", "# ruledsl infer model.rules --query 'e(1, 1)'"),
        ("p(a). p(a,b).", "# p_2 stands for p/2"),
        ("p(a,b). query(p(X,b)).", "# ruledsl infer model.rules --query 'p(_, b)'"),
        ("p('%'). % why\n/* and\n * how */", "# how"),
        (":- unknown(fail). a :- \\+b. query(a).", "var b: true | false"),
    ],
)
def test_a_construct_becomes_its_line(imported, text, line):
    assert line in imported(text).source.splitlines()


@pytest.mark.parametrize(
    "text, column, words",
    [
        ("p(f(a)).", 3, "function symbol f"),
        ("p([a|T]).", 3, "a list"),
        ("a. b :- a, !.", 12, "a cut"),
        ("a :- b. query(a).", 6, "b/0 has no clauses"),
        ("t(_)::a.", 1, "parameter to learn"),
        ("0.7::a; 0.4::b.", 1, "impossible"),
        ("P::a(P).", 1, "this probability"),
        ("a; b.", 1, "each head"),
        (":- consult(other).", 4, "directive"),
        ("0.3::a b.", 8, "expected"),
        ("0.3::a", 6, "end of the file"),
        ("0.5::p(a). evidence(p(b)).", 12, "impossible"),
        ("a. evidence(a, false).", 4, "impossible"),
        ("p(a). q(X) :- \\+p(X). query(q(_)).", 15, "X may be unbound"),
        ("p(a). q(X) :- X \\== a, p(X). query(q(_)).", 15, "X may be unbound"),
        ("0.5::p(_). q :- p(_). query(q).", 1, "must be ground"),
        ("p(2). q :- X is 4/2, p(X). query(q).", 24, "2.0 from 2"),
        ("p(X) :- X mod 2 =:= 0.", 1, "this arithmetic"),
        (":- unknown(fail). p. q :- once(p). query(q).", 27, "built-in once/1"),
        ("0.5::a. 0.5::b. evidence(a) :- b.", 17, "must be certain"),
        ("n(0). n(Y) :- n(X), Y is X + 1. query(n(_)).", 7, "too many numbers"),
    ],
)
def test_what_cannot_be_expressed_is_located(write, text, column, words):
    with pytest.raises(ruledsl.RuleError, match=words) as raised:
        ruledsl.import_model(write("model.pl", text), limits=ruledsl.Limits(cases=20))
    assert raised.value.diagnostics[0].span.column == column


# The expected probabilities are ProbLog 2.3's.
@pytest.mark.parametrize(
    "text, answers",
    [
        (
            "0.5::up(0). 0.9::up(T); 0.1::down(T) :- T > 0, S is T-1, up(S). query(down(3)).",
            {"down(3)": 0.0405},
        ),
        (
            "0.5::e(a,b). 0.4::e(b,a). 0.3::e(b,c). r(X,Y) :- e(X,Y). r(X,Z) :- r(X,Y), e(Y,Z)."
            " query(r(a,_)). query(e(c,a)).",
            {"r(a,a)": 0.2, "r(a,c)": 0.15, "e(c,a)": 0},
        ),
        (
            "a(1). a(2). 0.5::p :- a(_). 0.5::h(C). two :- h(c), h(d). query(p). query(two).",
            {"p": 0.75, "two": 0.25},
        ),
        (
            "0.5::f. 0.5::c. 0.2::s. 0.5::s :- f. 0.5::\\+s :- c. evidence(s). query(f). query(c).",
            {"f": 0.75, "c": 1 / 3},
        ),
        (
            "1/2::d(D,1); 1/2::d(D,2) :- between(1,2,D). sum(S) :- d(1,A), d(2,B), S is A+B."
            " odd :- sum(S), 1 =:= S mod 2. query(odd). query(sum(_)).",
            {"odd": 0.5, "sum(4)": 0.25},
        ),
        (
            "0.5::p(a). 0.5::p(b). none :- \\+p(_). one :- (p(a); p(b)), \\+ (p(a), p(b))."
            " query(none). query(one).",
            {"none": 0.25, "one": 0.5},
        ),
        (
            "0.5::p(a). 0.4::p(b). r(a). r(c). early :- \\+p(X), r(X). late :- r(X), \\+p(X)."
            " never :- X \\= a, r(X). always :- X \\== a, p(X). all :- forall(r(X), p(X)).",
            {"early": 0.3, "late": 1, "always": 0.7, "all": 0},
        ),
        (
            "0.5::e(1,2). 0.4::e(2,3). r(X,Y) :- e(X,Y). r(X,Y) :- e(X,Z), Y \\== Z, r(Z,Y)."
            " query(r(1,_)).",
            {"r(1,2)": 0.5, "r(1,3)": 0.2},
        ),
        (
            "v(0,1.0). v(T,X) :- T > 0, S is T-1, v(S,Y), X is Y*0.9. P::ok(T) :- v(T,P)."
            " P::far :- P is sqrt(0.25). query(ok(3)). query(far).",
            {"ok(3)": 0.729, "far": 0.5},
        ),
        (
            "start(0). p(N) :- start(N). 0.9::p(N) :- \\+start(N), succ(M,N), p(M). query(p(2)).",
            {"p(2)": 0.81},
        ),
        (
            "day(1). day(2). wet(1). 0.5::storm. 0.8::rain(D) :- storm, day(D). 0.2::rain(_)."
            " evidence(rain(D),false) :- day(D), \\+wet(D). query(storm).",
            {"storm": 1 / 6},
        ),
        ("p(X). q :- p(Y). query(q).", {"q": 1}),
        (
            "n(N) :- between(1,40,N). 0.5::l(1). 0.5::r(2). 0.3::x(A); 0.7::x(B) :- l(A), r(B)."
            " query(x(_)).",
            {"x(1)": 0.075, "x(2)": 0.175},
        ),
    ],
)
def test_the_answers_are_problogs(imported, text, answers):
    kb = imported(text)
    beliefs = kb.infer(query=list(answers))
    assert list(kb.lint()) == []
    for atom, probability in answers.items():
        assert beliefs[atom][1:3] == pytest.approx((probability, probability))
