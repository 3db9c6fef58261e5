from gufunc.ir.facts import Facts
from gufunc.ir.nodes import INDEX
from gufunc.ir.ops import op
from gufunc.transform.memory import Memory
from gufunc.transform.writer import Writer
from tests.transform.support import PassTest


class Writing(PassTest):
    def test_each_with_becomes_a_body(self):
        code = Writer(Memory(Facts()))
        cells, total = code.new_vector("cells", INDEX, 8), code.let("total", 0)
        with code.repeat():
            code.leave_if(op("gt", total, 9))
            with code.loop("i", 0, 4, 2) as i:
                with code.when(op("eq", i, 0)):
                    code.set(cells.after(3)[i], 5)
                with code.otherwise():
                    code.set(total, op("add", total, cells[3]))
        expected = """
            total' = 0
            while True:
                if total' > 9:
                    break
                for i' in range(0, 4, 2):
                    if i' == 0:
                        cells'[i' + 3] = 5
                    else:
                        total' = total' +% cells'[3]
        """
        self.assert_text(code.body, expected)
