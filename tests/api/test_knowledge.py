import ruledsl


def test_infer_csv_streams_what_infer_gives(write):
    kb, table = ruledsl.parse("A -0.9-> B"), write("t.csv", "A\ntrue\nfalse\n")
    streamed = b"".join(content for content, _ in kb.infer_csv(table, "B", method="ml"))
    assert streamed.decode() == kb.infer(query="B", data=table).to_csv()
    assert streamed.splitlines()[1] == b"true,true,0.9,0.9"
