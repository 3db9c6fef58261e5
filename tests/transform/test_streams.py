"""The elements that a loop walks through, and how many one access may move."""

from gufunc.transform.streams import streams, widest
from tests.support import define
from tests.transform.support import PassTest, plain, prepared


def row_of(statement, loop="range(len(a))", dtypes="f4 i4 f4", n=24):
    source = f"def kernel(a, label, out):\n    for i in {loop}:\n        {statement}\n"
    return prepared(define(source), "n n -> n", dtypes, n=n)


class Streams(PassTest):
    def found(self, statement):
        row = row_of(statement)
        return {
            plain(stream.element): [name for name in ("fetched", "stored", "certain") if getattr(stream, name)]
            for stream in streams(row.loop, row.memory)
        }

    def width(self, *args, **keywords):
        row = row_of(*args, **keywords)
        return widest(row.loop, row.memory, row.memory.facts)

    def test_an_element_that_is_always_overwritten_is_not_fetched(self):
        self.assertEqual(self.found("out[i] = a[i]"), {"a[k]": ["fetched", "certain"], "out[k]": ["stored", "certain"]})

    def test_an_element_that_may_keep_its_value_is_fetched(self):
        self.assertEqual(self.found("if a[i] > 0: out[i] = 1")["out[k]"], ["fetched", "stored"])

    def test_gathers_fixed_elements_and_neighbours_of_a_store_are_no_streams(self):
        self.assertEqual(list(self.found("out[i] = a[label[i]] + a[0] + out[i // 2]")), ["label[k]"])

    def test_an_access_moves_up_to_16_bytes(self):
        self.assertEqual(self.width("out[i] = a[i]"), 4)
        self.assertEqual(self.width("out[i] = a[i]", dtypes="f8 i4 f4"), 2)

    def test_what_is_not_aligned_or_not_adjacent_moves_singly(self):
        self.assertEqual(self.width("out[i] = a[i]", n=23), 1)
        self.assertEqual(self.width("out[i] = a[len(a) - 1 - i]"), 1)
        self.assertEqual(self.width("out[i] = a[i + 1]", "range(len(a) - 4)"), 1)

    def test_a_wide_store_would_pass_the_start_of_the_loop_and_a_wide_load_may(self):
        self.assertEqual(self.width("out[i] = a[i]", "range(1, len(a))"), 1)
        self.assertEqual(self.width("out[0] += a[i]", "range(1, len(a))"), 4)
