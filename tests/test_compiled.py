from fedscore.compiled import compiled


def test_a_loop_that_cannot_be_cached_still_compiles():
    assert compiled(eval("lambda x: x + 1"))(1) == 2
