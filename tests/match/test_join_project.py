"""Dense joins, whose answers are checked against Boolean matrices."""

import numpy as np
import pytest

import ruledsl
from ruledsl.match import fixpoint

SIZE = 150
BODIES = {
    "y x": "exists z. Copy(y, z) & Points(z, x)",
    "y w": "exists x z. Fetch(y, x) & Points(x, z) & Points(z, w)",
    "z w": "exists y x. Store(y, x) & Points(y, z) & Points(x, w)",
}


def loads(folder, **matrices):
    for name, matrix in matrices.items():
        rows = "".join(f"{x},{y}\n" for x, y in np.argwhere(matrix))
        (folder / f"{name}.csv").write_text("x,y\n" + rows)
    return [f'load {name} from "{name}.csv"' for name in matrices]


def answers(folder, lines, name, instances):
    (folder / "a.rules").write_text("\n".join(lines) + "\n")
    kb = ruledsl.load(folder / "a.rules", limits=ruledsl.Limits(instances=instances))
    return {str(belief.proposition) for belief in kb.infer(query=name)}


def andersen(form):
    for head, body in {"y x ": "exists . Address(y, x)", **BODIES}.items():
        others, conditions = body.removeprefix("exists ").split(". ")
        atom = f"Points({', '.join(head.split())})"
        if form == "define":
            yield f"define {atom} := {body if others else conditions}"
        else:
            yield f"forall {head} {others}. {conditions} -> {atom}"


@pytest.mark.parametrize("form", ["define", "rules"])
@pytest.mark.parametrize("seed", range(3))
def test_points_to_analysis_needs_no_room_for_repeated_results(tmp_path, monkeypatch, form, seed):
    monkeypatch.setattr(fixpoint, "_FEW_ROWS", 100)
    address, copy, fetch, store = np.random.default_rng(seed).random((4, SIZE, SIZE)) < 1 / SIZE
    points = address
    for _ in range(SIZE):
        more = points | copy @ points | fetch @ points @ points | points.T @ store @ points
        if (more == points).all():
            break
        points = more
    lines = loads(tmp_path, Address=address, Copy=copy, Fetch=fetch, Store=store)
    expected = {f"Points({x}, {y})" for x, y in np.argwhere(points)}
    assert answers(tmp_path, [*lines, *andersen(form)], "Points", 100_000) == expected


def test_a_dense_join_with_too_many_results_is_refused(tmp_path):
    lines = loads(tmp_path, Edge=np.ones((SIZE, 20), bool))
    lines.append("forall x y z. Edge(x, y) & Edge(z, y) -> Meets(x, z)")
    assert len(answers(tmp_path, lines, "Meets", SIZE**2)) == SIZE**2
    with pytest.raises(ruledsl.LimitError):
        answers(tmp_path, lines, "Meets", SIZE**2 - 1)
