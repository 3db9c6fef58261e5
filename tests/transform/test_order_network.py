import numpy as np

from gufunc.ir import walk
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Buffer, Space
from gufunc.ir.ops import const
from gufunc.transform.memory import Memory
from gufunc.transform.order_network import in_networks
from tests.transform.orders import ARGSORT, SELECT, SORT, OrderTest


def holding(length, dtype):
    memory = Memory(Facts())
    for name, held in ("keys", dtype), ("picked", dtype), ("order", "i8"):
        memory.declare(Buffer(name, np.dtype(held), (const(length),), Space.SCRATCH))
    return memory


class Networks(OrderTest):
    def test_a_count_from_the_data_takes_the_shortest_network(self):
        self.check_expansion(in_networks, SORT, [0, 1, 8, 9, 16, 17, 32, 33, 64], ["u4"])

    def test_a_length_that_is_no_power_of_two(self):
        for length in 1, 2, 3, 5, 11:
            self.check_expansion(in_networks, SORT, [length], ["u8"])

    def test_ties_keep_their_order_in_one_word_and_in_two(self):
        self.check_expansion(in_networks, ARGSORT, [0, 2, 8, 9, 16])

    def test_selection(self):
        self.check_expansion(in_networks, SELECT, [0, 1, 2, 8, 9, 13])

    def test_what_overflows_the_registers_is_left(self):
        limits = (SORT, "u4", 64), (SELECT, "u8", 32), (ARGSORT, "u4", 32), (ARGSORT, "u8", 16)
        for statement, dtype, most in limits:
            self.assertEqual(in_networks((statement,), holding(most + 1, dtype)), (statement,))
        self.assertFalse(walk.orderings(in_networks((SELECT,), holding(32, "u8"))))
