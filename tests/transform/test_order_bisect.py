from gufunc.ir.nodes import INDEX
from gufunc.transform.order_bisect import bisect
from gufunc.transform.order_cpu import make_room
from gufunc.transform.writer import Writer
from tests.transform.orders import COUNT, RANK, SELECT, OrderTest


def bisecting(body, memory):
    make_room(SELECT, memory)
    code = Writer(memory)
    bisect(code, code.vector("keys"), COUNT, RANK, code.vector("picked"), INDEX)
    return code.body


class Bisection(OrderTest):
    def test_the_padding_is_never_counted_or_picked(self):
        self.check_expansion(bisecting, SELECT, (1, 2, 3, 9, 32))
