"""Each check on what it must report, and on near misses. Lines are joined by ";" here."""

import pytest

import ruledsl
from ruledsl.lint.checks.table import CHECKS

SUPPLIERS = 'load Supplier from "examples/suppliers/suppliers.csv" by id: debt; '
FIRMS = SUPPLIERS + 'load Firm from "examples/suppliers/suppliers.csv" by id: since; '
SPENT = "By(t) = acme; Sum(t) = 9; define Spent(c) := sum t. Sum(t) where By(t) = c; "
FOUND = {
    "unquantified-variable": [
        "Bird(x) -0.9-> Flies(x)",
        "bird(X) -> flies(X)",
        "forall x. Owns(x, y) -> Rich(x)",
        "Clear(b) -grab(b)-> Held(b)",
        "define Employed(p) := WorksAt(p, y)",
        "forall x. Near(x, z, far) -> Lost(x)",
        "define Total := sum t. amount where Paid(t, amount)",
        "define Total := sum t. amount where Cost(t) = amount",
        "define Total := max t. price where Paid(t)",
        "forall t. Paid(t, amount) & amount > 10 -> Dear(t)",
    ],
    "similar-name": [
        "Bird -0.9-> Flies; Brid",
        "Fever -0.9-> Flu; fever -0.2-> Cold; fever",
        "HasFever -0.9-> Flu; HasFevr -0.2-> Cold",
        "Smokes -0.3-> Ill; Ill & Smokes -0.3-> Old; Smoker",
        "A -pick-up-> B; B -pickup-> C",
        "Door = closed -push-> Door = open; -pull-> Door = closd",
        "forall x. Bird(x) -0.9-> Flies(x); Bird(tweety); Small(twety)",
        "Bird(tweety); Bird(tweeti) -0.1-> Flies(tweeti); Flies(Tweety) -> Odd",
        "Sensor1 -> A; Sensor1 -> B; Snesor1 -> C",
    ],
    "spaced-arrow": ["forall n. L = n & M > n - 1 -> C", "A > B * 2 - 1 -> C"],
    "unordered-value": ["Age = old; Age > 60 -> C", "Since = 2020-01-01; Since > 2019 -> C"],
    "fact-as-header": ['load Is from "examples/family/people.csv"; Knows(name, sex)'],
    "absent-value": [SUPPLIERS + 'forall s. debt(s) = "?" -> Risky(s)'],
    "shared-ids": [
        FIRMS + "forall s. debt(s) > 1 & since(s) > 2020-01-01 -> Risky(s)",
        FIRMS + "forall s: Supplier. -0.1-> Risky(s); forall f: Firm. -0.2-> Risky(f)",
        FIRMS + "define Old(f) := since(f) < 2020-01-01; forall s: Supplier. Old(s) -> Safe(s)",
    ],
    "value-as-object": [
        SPENT + "forall c. Spent(c) > 5 -0.9-> Big(c)",
        SPENT + "forall c. Spent(c) / 2 > 1 -0.9-> Big(c)",
        SPENT + "define Big(c) := Spent(c) > 5",
        SPENT + "forall t c. By(t) = c -0.9-> Big(c); forall c. -0.1-> Big(c)",
    ],
    "other-bound": ["Flu -0.9-> Temp > 38; Temp > 37.5 -> Rest"],
    "detached-arrow": ["A & B; -0.9-> C", "A  # note; -> C", "A;  & B; -go-> C"],
    "unsupplied-condition": [
        "A & B -> C; A",
        "S(ann); forall x: Person. -0.1-> Ill(x); forall x. S(x) -0.3-> Ill(x)",
        "A & Key -turn-> On; A",
        "A & Key -turn-> On & ~Key; A",
        "A -> Level = low; Level = critical -> Alarm; A",
        "define Up(x, z) := exists y. On(x, y) & Up(y, z)",
    ],
    "impossible-condition": [
        "A & ~A -> B",
        "A & A != true -> B",
        "C = red & C = blue -> B",
        "T >= 5 & T < 5 -go-> B",
        "T = 7 & T < 5 -> B",
        "var C: r | g; C != r & C != g -> B",
        "var N: 1 | 2; N > 2 -> B",
        "forall x. P(x) & x != x -> B",
        "forall x y. R(x, y) & x < y & x > y -> B",
        "forall x y. R(x, y) & x = y & y != x -> B",
        "define N := count x. P(x); N < 0 -> B",
        "define D(x) := P(x) & Q(x) & ~P(x)",
    ],
    "redundant-condition": [
        "A & B & A -> C",
        "C = red & C != blue -go-> D",
        "T > 5 & T >= 5 -> D",
        "forall x y. R(x, y) & x != y & y != x -> D(x)",
    ],
    "cross-product": [
        "forall x y. P(x) & Q(y) -0.5-> R(x)",
        "forall x y. Fire(x) & Dry(y) -*,0.1-> Fire(y)",
    ],
    "self-support": [
        "A & B -0.9-> A",
        "C != r -0.5-> C = g",
        "define P(x) := Q(x); define P(x) := P(x) & R(x)",
    ],
    "duplicate-rule": [
        "A & B -0.5-> C; B, A -.50-> C",
        "forall x y. R(x, y) & x < y -> P(x); forall a b. a > b & R(b, a) -> P(b)",
        "forall x y z. R(x,y) & R(y,z) & R(z,x) -> T; forall x y z. R(y,x) & R(z,y) & R(x,z) -> T",
        "-a-> 0.5: P | 0.3: Q; -a-> 0.3: Q | 0.5: P",
        "define D(x) := P(x) & Q(x); define D(y) := Q(y) & P(y)",
    ],
    "duplicate-fact": ["A; B; A", "0.5: A | 0.2: B; 0.5: A | 0.2: B"],
    "unused-declaration": [
        "var C: r | g; A -> B",
        "object box; A -> B",
        "action wait; A -> B",
        "combine A: evidence; A -> B",
        "unchained A; A -> B",
        "reward 1 when A; A -> B",
    ],
    "different-probabilities": [
        "A -0.9-> B; A -0.8-> B",
        "-0.1-> B; -0.2-> B",
        "A -> B; A -> ~B",
        "A -0.9-> C = r; A -0.9-> C != r",
        "var C: r | g; A -0.9-> C = r; A -0.9-> C = g",
        "forall x. P(x) -0.9-> Q(x); forall y. P(y) -0.8-> Q(y)",
        "A -go,0.9-> B; A -go,0.8-> B",
    ],
    "impossible-total": [
        "-0.6-> C = r; -0.6-> C = g",
        "var C: r | g | b; A -0.2-> C = r; A -0.2-> C = g; A -0.2-> C = b",
        "A -0.1-> C != r; A -0.3-> C = g",
    ],
    "exception-to-certainty": [
        "A -0-> B; A & C -0.5-> B",
        "forall x. Bird(x) -> Flies(x); Bird(sam) -> ~Flies(sam)",
        "T > 5 -> C = r; T > 9 -0.2-> C = g",
    ],
    "contradiction": [
        "A -> B; A & ~B",
        "A -0-> B; A & B",
        "A -> H; B -> ~H; A & B",
        "forall x. P(x) -> Q(x); forall x y. Q(x) & R(x, y) -> C(y) = r; P(a) & R(a, b) & C(b) = g",
        "define Old := Age > 60; Old -> ~Young; Age = 70 & Young",
        "forall x y. S(x) & F(x, y) -> S(y); S(a) & F(a, b) & F(b, a) & F(b, c) & ~S(c)",
        "combine B: causes; A -> B; A & ~B",
    ],
    "missing-base-rate": [
        "Smoker -0.3-> MI; Diabetic -0.1-> MI",
        "A -0.2-> H; B -0.2-> H; C -0.2-> H",
        "Age > 60 -0.3-> Risk = high; Smoker -0.2-> Risk = high",
        "forall s. Supplier(s) -0.02-> Risky(s); forall s. Late(s) -0.7-> Risky(s)",
        "0.5: A; 0.6: B; A & B -> Both",
        "0.5: A; 0.6: B; A & B -0.9-> C; A & ~B -0.5-> C; ~A & B -0.4-> C",
        "0.5: A; 0.6: B; A & B -0.9-> Risk = high",
    ],
    "uncertain-type": ["0.5: T(a); forall x: T. -0.5-> Z(x)"],
    "unrewarded-goal": ["-go-> goal; -look-> Seen; reward -1 for go"],
    "uncombined-clues": [
        "Link -0.7-> Spam; Caps -0.8-> Spam; Known -0.05-> Spam",
        "forall x y. S(x) & F(x, y) -0.3-> S(y); S(a) & F(a, c) & F(b, c)",
        "-0.01-> H; A -0.2-> H; B -0.2-> H; Age > 60 -0.3-> H",
        "forall x. A(x) -0.6-> H(x); forall x. B(x) -0.6-> H(x); forall x. C(x) -0.7-> H(x)",
    ],
    "sensor-as-action": [
        "Worn -listen,0.8-> Noisy",
        "forall m. Worn(m) -runTest(m),0.8-> Positive(m)",
        "observable Red; Acid -dip,0.9-> Red",
        "0.2: Acid; Acid -dip,0.9-> Red; ~Acid -dip,0.1-> Red",
    ],
    "fixed-variable": [
        "Rain; 0.1: Wet; Rain -0.9-> Wet; ~Rain -0.2-> Wet",
        "0.6: C = r | 0.4: C = g; A -0.9-> C = r",
        "Rain -0.9-> Wet; Hose -0.8-> Wet; 0.1: Wet",
    ],
    "unknown-negation": [
        "forall p c. Works(p, c) -> Employed(p); forall p. Person(p) & ~Employed(p) -0.4-> Risk(p)",
        "A -> B; ~B -0.5-> C; A",
    ],
    "missed-exception": [
        "forall x. P(x) -> B(x); forall y. B(y) -0.9-> F(y); forall z. P(z) -0.01-> F(z)",
        "Emperor -> Penguin; Penguin -> Bird; Bird -0.9-> F; Emperor -0.01-> F",
        "Penguin -> Bird; Bird -0.9-> F; Penguin -0.6-> F",
        "define Penguin := Bird & Swims; Bird -0.9-> F; Penguin -0.01-> F",
        "Kind = emu -> Bird; Bird -0.9-> F; Kind = emu -0.99-> ~F",
    ],
    "effect-in-conditions": ["P & Q -a,0.7-> Q", "forall x. At(x) = home -go(x)-> At(x) = home"],
    "dropped-effect": [
        "forall x. -grab(x)-> Held(x) & ~Down(x); forall y. Wet(y) -grab(y),0.3-> Held(y)",
        "-shoot-> 0.8: Hit | 0.1: Jam; Far -shoot,0.3-> Hit",
        "-*,0.5-> Old & Tired; -rest,0.1-> Old",
        "-go-> At = there & ~Fuel; Icy -go-> At = ditch",
    ],
    "ineffective-block": [
        "P -a,0.7-> R; P & Wet -a,0.9-> ~R",
        "forall x. -lift(x),0.9-> Up(x); -lift(anvil),0.9-> ~Up(anvil)",
    ],
    "exception-among-causes": [
        "combine H: causes; A -0.5-> H; A & B -0-> H",
        "combine H: causes; forall x. R(x) -0.5-> H(x); forall p. R(p) & V(p) -0.1-> H(p)",
    ],
    "lost-update": [
        "var N(_): 0..9; forall x. -*-> N(x) = N(x) - 1; forall y. -fill(y)-> N(y) = N(y) + 3",
        "var N: 0..9; -*-> 0.5: N = N - 1 | 0.2: N = N - 2; -order-> N = N + 3 & Paid",
    ],
    "reading-as-cause": ["0.1: A; A -> 0.7: L = high | 0.3: L = low; T > 1 & T < 9 -> L = low"],
    "racing-values": [
        "P -a,0.5-> C = red; Q -a,0.5-> C = blue; P & Q",
        "-a-> C = red & C = blue",
        "forall x. P(x) -a(x)-> C(x) = r; forall y. P(y) -a(y)-> C(y) = g",
    ],
    "unused-suppression": [
        "A -> B  # ruledsl: ignore[simlar-name]",
        "A -> B  # ruledsl: ignore",
        "# ruledsl: ignore-file[self-support]; A -> B",
    ],
}

HINTED = {
    "similar-name": ["Knows(maria, john) & Knows(john, mario)"],
    "unsupplied-condition": [
        "Bird -0.9-> F; Bird & Penguin -0.01-> F; Bird",
        "A & B & C -> D; A",
        "define Insured := Policy; A & ~Insured -> B; A",
    ],
    "cross-product": ["forall x y. P(x) & Q(y) -0.5-> R(x, y)"],
    "uncombined-clues": ["-0.05-> H; A -0.2-> H; B -0.3-> H"],
    "unused-declaration": ["define D := A; A -> B"],
    "fixed-variable": ["Rain -0.9-> Wet; Wet", "-0.1-> Wet; Rain -0.9-> Wet; 0.8: Wet"],
    "unknown-negation": ["A -> B; ~B -0.5-> C"],
    "unresolved-conflict": [
        "forall x. P(x) -0.9-> F(x); forall y. Q(y) -0.1-> F(y)",
        "T > 60 -0.9-> R; T < 70 -0.1-> R",
        "A -0.9-> C = r; B -0.8-> C = g",
    ],
    "dropped-effect": ["-drop-> ~Held & Down; Sticky -drop-> Held"],
    "ineffective-block": ["-a,0.9-> On; Old -a,0.1-> ~On"],
    "sensor-as-action": ["0.5: Wet; Wet -walk,0.3-> Fallen"],
    "racing-values": ["Hot -a-> Fan = high; Cold -a-> Fan = off"],
}

QUIET = {
    "unquantified-variable": [
        "On(a, b) -0.5-> Tall(a); On(a, b)",
        "object a; P(a) -> Q(a)",
        "define Total := sum t. Amount(t) * rate where Paid(t)",
        "forall p. Takes(p, c) -0.3-> Well(p)",
        "Odor = n & Cap = n -> Class = e",
        "Likes(猫) -> Pets(猫)",
        'Axis("x") -> Flat("x")',
    ],
    "similar-name": [
        "Door1 -> A; Door2 -> B; Door12 -> B",
        "Fever -> A; Never -> B; Fever -> C",
        "Fire -> A; Fine -> B; Fire -> C",
        "TestA -> P; TestB -> Q; TestA -> R",
        "var Smoker: true | false; Smokes -> A; Smokes -> B; Smoker -> C",
        "define held := the x. Held(x); -drop-> ~Held(held)",
        "Sex = male -> A; Sex = female -> B",
        "Gene = AA -> A; Gene = Aa -> B",
        'Age = "10-19" -> A; Age = "101-9" -> B',
        "Smokes -> A; Smokes -> B; Smoker -> C; Smoker -> D",
    ],
    "spaced-arrow": ["forall n. L = n & M > n -1-> C", "A > 2 - 0.5 -> C", "A > (B - 1) -> C"],
    "unordered-value": ["Age = 70; Age > 60 -> C", "Since = 2020-01-01; Since > 2019-01-01 -> C"],
    "fact-as-header": ['load Is from "examples/family/people.csv"; Knows(name, ada)'],
    "absent-value": [SUPPLIERS + 'forall s. debt(s) != "" -> Owes(s)'],
    "shared-ids": [
        SUPPLIERS + 'load Invoice from "examples/suppliers/invoices.csv" by id',
        FIRMS + "forall s: Supplier, f: Firm. Owns(s, f) & since(f) > 2020-01-01 -> Risky(s)",
    ],
    "value-as-object": [
        SPENT + "object acme; forall c. Spent(c) > 5 -0.9-> Big(c)",
        SPENT + "forall c. By(_) = c & Spent(c) > 5 -0.9-> Big(c)",
        SPENT + "define Firm(c) := By(_) = c; forall c: Firm. Spent(c) > 5 -0.9-> Big(c)",
        SPENT + "forall t. Sum(t) > 5 -0.9-> Big(t)",
    ],
    "other-bound": [
        "Flu -0.9-> Temp > 38; Temp <= 38 -> Work",
        "Flu -0.9-> Temp > 38; Temp > 40 -> Ward; Temp = 41",
    ],
    "detached-arrow": [
        "A; ; -0.9-> C",
        "0.5: A; -0.9-> C",
        "A; # priors; -0.9-> C",
        "A; B; -0.9-> C",
        "A; -0.9-> C; -0.1-> D",
        "Flu -0.9-> Fever; Fever; -0.1-> Flu",
        "A -> B; -> C",
    ],
    "unsupplied-condition": [
        "A & B -> C",
        "A & ~Broken -go-> C; A",
        "A -0.9-> ~B; B -> C; A",
        "forall v. In = v -copy-> Out = v; Out = 3 -stop-> Done; In = 3",
        "Door = shut -open-> Door = ajar; Door = shut",
        "C = red -> Stop; C = green",
        "A & B -go-> C; A -fix-> B; A",
        "define Up(x, y) := On(x, y); define Up(x, z) := exists y. On(x, y) & Up(y, z)",
    ],
    "impossible-condition": [
        "T >= 5 & T <= 5 -> B",
        "C != r & C != g -> B",
        "var C: r | g; C != r & C != g -go-> B",
        "A & ~A[-1] -go-> B",
        "forall x y. P(x) & ~P(y) & R(x, y) -> B",
    ],
    "redundant-condition": ["T > 5 & T < 9 -> D", "A & A[-1] -go-> D", "C != r & C != g -> D"],
    "cross-product": [
        "forall x y. Held(x) & Clear(y) -stack(x, y),0.9-> On(x, y)",
        "forall x y. P(x) & Q(y) & x != y -> R(x)",
        "forall x y z. P(x) & Q(z) & R(x, y) & R(y, z) -> S(x)",
        "forall x y. Pos = x & Box(y) -0.5-> Seen(y)",
        "define held := the x. H(x); forall y. Hot(y) & Wax(held) -a,0.5-> Soft(y)",
    ],
    "self-support": ["forall x y. S(x) & F(x, y) -0.8-> S(y)", "A -0.9-> B; B -0.9-> A"],
    "duplicate-rule": [
        "forall x y. R(x, y) -> P(x); forall x y. R(x, y) -> P(y)",
        "forall x y. R(x, y) -> P; forall x. R(x, x) -> P",
        "A -0.9-> B; A -0.1-> ~B",
        "-a-> 0.5: P | 0.5: Q; -a,0.5-> P & Q",
        "A -a-> B; A -b-> B",
    ],
    "duplicate-fact": ["exists x. P(x); exists x. P(x)", "A & B; A & C"],
    "unused-declaration": [
        "var C: r | g",
        "var C: r | g; -go-> C = r",
        "object box; forall x. -0.5-> Red(x)",
        "action wait; -*,0.1-> Old",
        "define goal := Old; -wait,0.1-> Old",
        "define Bad := Old; reward -1 when Bad; -wait,0.1-> Old",
        "combine A: causes; ~A -> B",
    ],
    "different-probabilities": [
        "A -0.9-> B; A -0.1-> ~B",
        "var C: r | g; A -0.667-> C = r; A -0.334-> C = g",
        "-0.1-> P(ann); -0.2-> P(bob)",
        "combine B: causes; A -0.9-> B; A -0.3-> ~B",
        "A -0.9-> T > 14; A -0.1-> T <= 14",
    ],
    "impossible-total": [
        "A -0.2-> C = r; A -0.2-> C = g",
        "var C: r | g | b; -0.333-> C = r; -0.333-> C = g; -0.333-> C = b",
        "A -0.7-> C = r; B -0.7-> C = g",
    ],
    "exception-to-certainty": [
        "A -> B; A & C -> B",
        "A -> C != r; A & B -0.5-> C = g",
        "A -a-> B; A & C -a,0.5-> B",
        "A -> B; C -0.5-> B",
        "-0-> Rest; Flu -> Rest",
        "forall x. -> Open(x); forall x. Broken(x) -> ~Open(x)",
        "combine B: causes; A -> B; A & C -0.5-> B",
    ],
    "contradiction": [
        "A -> B; ~B",
        "A -> B; 0.9: A; ~B",
        "-0-> Rest; Flu -> Rest; Flu & Rest",
        "A -> B; B -> A; ~B",
        "combine B: causes; A -> B; C -0.5-> ~B; A & C & ~B",
        "combine B: causes; A -0-> B; C -> B; A & C",
        "unchained B; A -> B; B -> C; A & ~C",
    ],
    "missing-base-rate": [
        "-0.01-> MI; Smoker -0.3-> MI; Diabetic -0.1-> MI",
        "combine MI: likeliest; Smoker -0.3-> MI; Diabetic -0.1-> MI",
        "A -0.3-> H; B -0.1-> H; A & B -0.4-> H",
        "A -0.3-> H; ~A & B -0.1-> H",
        "A -0.3-> H; A & B -0.1-> H",
        "A -0.9-> H; B -0.6-> H",
        "forall x. P(x) -0.1-> F(x); forall x. B(x) -0.9-> F(x); P(opus) & B(tweety)",
        "0.5: A; B; A & B -> Both",
        "0.5: Penguin; Penguin -> Bird; Bird -0.9-> F; Bird & Penguin -0.01-> F",
        "0.5: A; 0.6: B; A & B -0.9-> C; A & ~B -0.5-> C; ~A -0.4-> C",
        "0.5: Penguin; Bird; Bird -0.9-> F; Bird & Penguin -0.01-> F",
    ],
    "uncertain-type": ["T(a); forall x: T. -0.5-> Z(x)", "0.5: T(a); forall x: T. -go-> Z(x)"],
    "unrewarded-goal": [
        "action wait; -go-> goal; reward -1 for go; reward 9 when goal",
        "action wait; -go-> goal; reward -2 for go; reward -1 for wait",
        "action wait; -go-> Far; reward -1 for go",
    ],
    "uncombined-clues": [
        "forall x y. S(x) & Mother(x, y) -0.5-> S(y); S(a) & Mother(a, b) & Mother(a, c)",
        "combine H: likeliest; -0.01-> H; A -0.2-> H; B -0.2-> H; C -0.3-> H",
        "-0.01-> H; V = a -0.2-> H; V = b -0.2-> H; V = c -0.3-> H",
        "-0.01-> H; A -0.2-> H; B -0.2-> H; C -0.3-> H; A & B -0.5-> H",
        "A -> H; B -> H; C -> H",
        "-0.01-> H; A -0.9-> H; B -0.8-> H; C -0.7-> H",
        "A -0.2-> H; B -0.2-> H; C -0.2-> H",
    ],
    "sensor-as-action": [
        "P -a,0.7-> R",
        "Worn -listen-> 0.8: Noisy | 0.2: ~Noisy",
        "Key -look,0.5-> Found; Found -open-> Open",
        "Dough -spread,0.5-> Ready",
    ],
    "fixed-variable": [
        "-0.01-> Flu; Flu -0.9-> Fever; ~Flu -0.1-> Fever; 0.8: Fever",
        "Flu -0.9-> Fever; Fever -0.3-> Flu; 0.8: Fever",
        "forall x y. S(x) & F(x, y) -0.8-> S(y); 0.7: S(ann)",
    ],
    "unknown-negation": [
        "forall x. Bird(x) & ~Penguin(x) -0.9-> F(x)",
        "forall x. ~Penguin(x) -0.9-> F(x); Penguin(opus) & ~Penguin(sam)",
        "Rain -0.9-> Wet; ~Rain -0.1-> Wet; Rain",
        "forall x. Q(x) -0.9-> P(x); forall x. ~P(x) -0.9-> F(x)",
        "forall x. ~P(x) -a-> F(x); P(opus)",
        "combine B: causes; A -> B; ~B -0.5-> C; A",
    ],
    "missed-exception": [
        "Penguin -> Bird; Bird -0.9-> F; Penguin -0.01-> F; Penguin & Bird -0.01-> F",
        "Swift -> Bird; Bird -0.9-> F; Swift -0.99-> F",
        "Penguin -0.5-> Bird; Bird -0.9-> F; Penguin -0.01-> F",
        "forall x y. O(x, y) -> R(x); forall x. R(x) -0.9-> F(x); forall x y. O(x, y) -0.1-> F(y)",
    ],
    "unresolved-conflict": [
        "A -0.9-> H; B -0.6-> H",
        "-0.05-> H; A -0.9-> H; B -0.2-> H",
        "A -0.9-> H; ~A & B -0.2-> H",
        "combine H: causes; A -0.9-> H; B -0.2-> H",
        "T > 70 -0.9-> R; T < 60 -0.1-> R",
        "A -0.9-> H(ann); B -0.1-> H(bob)",
        "A -0.9-> H(ann); forall x. B & x > 3 -0.1-> H(x)",
    ],
    "effect-in-conditions": [
        "Up -*,0.1-> ~Up; Up & Shield -*-> Up",
        "X = l -a-> 0.85: X = l | 0.15: X = r",
        "A[-1] -a-> A",
        "forall x y. At(x) -go(x, y)-> At(y) & ~At(x)",
    ],
    "dropped-effect": [
        "-grab,0.9-> Held & ~Down; Wet -grab,0-> Held",
        "-grab,0.9-> Held & ~Down; ~Down -grab,0.3-> Held",
        "-shoot-> 0.8: Hit | 0.1: Jam; Far -shoot-> 0.3: Hit | 0: Jam",
        "-grab,0.9-> Held & ~Down; Wet -grab,0.3-> Held; Wet -grab,0.2-> ~Down",
        "-a,0.9-> On & Hum; Old -a,0.1-> ~On",
        "A -a-> P & Q; B -a-> P",
    ],
    "ineffective-block": [
        "-a,0.9-> On; On & Power -a,0.8-> ~On",
        "-a,0.9-> On; Broken -a-> ~On",
        "-*,0.1-> Wet; -dry,0.9-> ~Wet",
        "-a,0.9-> On; Wet -a,0.8-> ~On; Wet -a,0-> On",
        "-a,0.9-> On; Wet -a-> 0.1: On | 0.9: ~On",
    ],
    "exception-among-causes": [
        "A -0.5-> H; A & B -0.1-> H",
        "combine H: causes; A -0.5-> H; A & B -0.7-> H",
        "combine H: causes; A -0.5-> H; A & B -0.1-> ~H",
        "combine H: causes; -0.5-> H; A -0.1-> H; B & C -0.1-> H",
    ],
    "lost-update": [
        "var N: 0..9; -*-> N = N - 1; -sprint-> N = N - 3",
        "var N: 0..9; -*-> N = N + 1; -repair-> N = 0",
        "var N: 0..9; -go-> N = N + 1; Ice -go-> N = N - 1",
        "var N: 0..9; Day -*-> N = N + 1; ~Day -*-> N = N - 1",
        "var N: 0..9; A -go-> N = N + 1; B -go-> N = N + 1",
        "var N: 0..9; -buy-> N = N + 1; -sell-> N = N - 1",
        "var N: 0..9; M = 3; M >= N -go-> N = N + 1; N > M -go-> N = N - 1",
    ],
    "reading-as-cause": ["T > 38 -> Ill; Cough -0.3-> Ill", "0.1: A; A -> Trip; T > 99 -> Trip"],
    "racing-values": [
        "P -a-> C = red; ~P -a-> C = blue",
        "-a-> C = red; P -a-> C = blue; P",
        "P -a-> C = red; Q -a,0.5-> C = blue; P & Q",
        "-a-> C = red; -b-> C = blue",
        "P -a-> C = red; Q -a-> C = blue; P & Q -a-> C = red; P & Q",
    ],
    "unused-suppression": [
        "A & A -> B  # ruledsl: ignore[redundant-condition]",
        "A -0.9-> H  # ruledsl: ignore[unresolved-conflict]; B -0.1-> H",
        'Note = "# ruledsl: ignore[self-support]"',
    ],
}


def cases(table):
    return [(name, text) for name, texts in table.items() for text in texts]


def base(text):
    return ruledsl.parse(text.replace("; ", "\n"))


def severities(name, text, hints):
    return {found.severity for found in base(text).lint(hints=hints) if found.code == name}


@pytest.mark.parametrize(("name", "text"), cases(FOUND))
def test_a_slip_is_a_warning(name, text):
    assert severities(name, text, hints=False) == {"warning"}
    assert (name in {caution.code for caution in base(text).cautions()}) == CHECKS[name].caution


@pytest.mark.parametrize(("name", "text"), cases(HINTED))
def test_what_is_often_meant_is_a_hint_on_request(name, text):
    assert severities(name, text, hints=True) == {"hint"}
    assert severities(name, text, hints=False) == set()
    assert base(text).cautions() == ()


@pytest.mark.parametrize(("name", "text"), cases(QUIET))
def test_a_near_miss_stays_quiet(name, text):
    assert severities(name, text, hints=True) == set()


def test_every_check_has_both_kinds_of_case():
    assert {*FOUND, *HINTED} == set(QUIET) == set(CHECKS)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("0.1: Wet; Rain -0.9-> Wet", "-0.1-> Wet"),
        ("Penguin -> Bird; Bird -0.9-> F; Penguin -0.01-> F", "Bird & Penguin -0.01-> F"),
        (
            "forall x y. R(x, y) -0.9-> F(x); forall y x. S(x, y) -0.1-> F(y)",
            "forall x y x2. R(x, y) & S(x2, x) -0.5-> F(x)",
        ),
        ("A -0.9-> H(ann); forall x y. P(y) & x != y -0.1-> H(x)", "A & P(y) & y != ann -0.5->"),
        ("Smoker -0.3-> MI; Diabetic -0.1-> MI", "-0.01-> MI"),
        ("Smoker -0.3-> MI; Diabetic -0.1-> MI", "combine MI: causes"),
        (
            "forall s. Supplier(s) -0.02-> Risky(s); forall s. Late(s) -0.4-> Risky(s)",
            "forall s: Supplier. -0.02-> Risky(s)",
        ),
        ("forall s: Firm. A(s) -0.2-> R(s); forall s. B(s) -0.3-> R(s)", "s: Firm. -0.02-> R(s)"),
        ("Worn -listen,0.8-> Noisy", "-0-> Noisy\n  Worn -0.8-> Noisy"),
        ("P -a,0.7-> R; P & Wet -a,0.9-> ~R", "P & Wet -a,0-> R"),
        ("-a,0.9-> P; forall x. W -a,0.9-> ~P & Q(x)", "\nW -a,0-> P\n"),
        ("Fever -> A; Fever -> B; Fevr", "did you mean Fever?"),
    ],
)
def test_the_hint_holds_the_line_to_write(text, advice):
    assert any(advice in found.hint for found in base(text).lint(hints=True))


def test_an_exception_is_found_among_many_rules():
    rules = [f"T > {n} -> Hot" for n in range(200)] + [f"F{n} -0.5-> Hot" for n in range(200)]
    (found,) = base("; ".join([*rules, "T > 50 & Shade -0.5-> Hot", "-0.1-> Hot"])).lint()
    assert (found.code, found.span.line) == ("exception-to-certainty", 401)


def test_a_dropped_effect_is_found_among_many_rules():
    rules = [f"F{n} -a,0.5-> P & Q{n}" for n in range(200)]
    (found,) = base("; ".join([*rules, "F7 & Wet -a,0.1-> P"])).lint()
    assert (found.code, found.related[0][0].line) == ("dropped-effect", 8)


def test_suppressions_hold_after_facts_are_given():
    kb = base("A & B -> A  # ruledsl: ignore[self-support]; C & D -> C")
    assert [caution.span.line for caution in kb.given("B").cautions()] == [2]


def test_the_report_reads_well():
    assert str(base("A -> B").lint()) == "No problems found."
    report = base("A & A -> B").lint()
    assert str(report).startswith("<text>:1:5: warning[redundant-condition]: A is repeated\n")
    assert report.to_json()[0]["column"] == report[0].span.column == 5
    with pytest.raises(ruledsl.RuleError, match="did you mean self-support"):
        base("A").lint(select="self-suport")


@pytest.mark.parametrize(
    "text",
    ["combine B: causes; A -0.5-> B; A -0.5-> B", "A -0.6-> C = r; A -> 0.6: C = r | 0.4: C = g"],
)
def test_a_copy_that_counts_is_not_removed(run, write, text):
    path = write("kb.rules", text := text.replace("; ", "\n") + "\n")
    assert "duplicate-rule" in run("lint", path, "--fix").stdout
    assert path.read_text() == text


def test_lint_the_run_and_the_result_all_show_a_contradiction():
    kb = base("A -> B; A & ~B")
    beliefs = kb.infer(query="B")
    assert [found.code for found in (*kb.lint(), *beliefs.warnings)] == ["contradiction"] * 2
    assert beliefs["B"].conflict


@pytest.mark.parametrize(
    "text",
    ["combine H: evidence; A -0.7-> H", "0.1: Flu; 0.2: Cold; Flu -0.5-> H; Cold -0.4-> H"],
)
def test_a_run_leaves_to_inference_what_that_reports(text):
    assert severities("missing-base-rate", text, hints=False) == {"warning"}
    assert base(text).cautions(given="H") == ()


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("0.3: Worn; Worn -listen,0.8-> Noisy", "0.3: Worn"),
        ("forall m: Pump. Worn(m) -test(m),0.8-> Noisy(m)", "# nothing else"),
    ],
)
def test_the_suggested_sensor_is_clean(text, kept):
    (found,) = base(text).lint()
    lines = map(str.strip, found.hint.splitlines()[1:])
    assert list(base("; ".join([kept, *lines])).lint()) == []
