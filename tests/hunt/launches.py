"""The programs of `meshes`, with each nest a portable kernel that has no barrier, over one axis or two."""

import re

from tests.hunt import meshes


class Writer(meshes.Writer):
    imports = "import s2s\n"

    def nest(self, output, parallel):
        head, *rest = super().nest(output, parallel=True)
        lines, after = [line[4:] for line in rest if line[0] == " "], [line for line in rest if line[0] != " "]
        outer = re.fullmatch(r"for (\w+) in prange\((.*)\):", head).groups()
        inner = re.fullmatch(r"for (j\d+) in range\((n|1, n - 1|2, n - 2|n - 3|3)\):", lines[1])
        if inner and output.kind != "vector" and all(line.startswith(" ") for line in lines[2:]):
            axes, lines = [outer, inner.groups()], [lines[0], *(line[4:] for line in lines[2:])]
        else:
            axes = [outer]
        body = "\n".join(lines).replace("np.tanh", "math.tanh").replace("np.sin", "math.sin")
        body = re.sub(r"total \+= (.*)", r"s2s.atomic.add(sums, 0, \1)", body)
        body = re.sub(
            r"(\w+) = np.zeros\(3\)", r"\1 = s2s.local_array(3, np.float64)\n\1[0] = \1[1] = \1[2] = 0.0", body
        )
        if self.rng.random() < 0.3 and len(axes) == 1:  # a scatter, in place of every store
            store = rf"{output.name}\[.*?\] \+?= (?:0.5 \* {output.name}\[.*?\] \+ )?(.*)"
            place = self.element(output, [meshes.Counter(outer[0])]).removeprefix(output.name)[1:-1]
            body = re.sub(store, rf"s2s.atomic.add({output.name}, ({place}), 0.2 * \1)", body)
        limits = [(name, *f"0, {bounds}".split(", ")[-2:]) for name, bounds in axes]
        tests = [f"{low} <= {name} < {high}" for name, low, high in limits if (low, high) != ("0", "n")]
        lines = [f"if {' and '.join(tests)}:", *meshes.indented(body.split("\n"))] if tests else body.split("\n")
        lines.insert(0, f"{', '.join(name for name, _ in axes)} = s2s.global_index()")
        names = [*(array.name for array in self.arrays), "sums", "links", "n", "a"]
        given = ", ".join(name for name in names if re.search(rf"\b{name}\b", "\n".join(lines)))
        name, extent = self.name("step"), "n" if len(axes) == 1 else "(n, n)"
        self.helpers.append("\n".join(["@s2s.kernel", f"def {name}({given}):", *meshes.indented(lines), ""]))
        launch = f"{name}({given}, ndrange={extent})"
        return ["sums = np.zeros(1)", launch, "total += sums[0]", *after] if "sums" in body else [launch, *after]

    def called(self, lines):
        return lines


def program(rng):
    return meshes.program(rng, Writer)
