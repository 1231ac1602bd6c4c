"""Holds the GPU's code against NVIDIA's own tools: machine_code.py BUILD_FOLDER [CASE...]

nvdisasm reads the main loops of large products, and the stand-in's fragment layouts are compared
with the traits of CuTe. The figures count instructions; they are no timings.
"""

import ast
import ctypes
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

PACKAGES = Path(sysconfig.get_path("purelib"))
CUTE = PACKAGES / "cutlass_library/source/include/cute"
MMA_TF32, MMA_BF16, LDMATRIX, LDMATRIX_TRANSPOSED = range(4)  # WarpOp in tests/stand_in/hooks.h


@dataclass
class Case:
    """Two equal layers, so that the second has a gradient by its input as well."""

    shape: str
    layer: str
    batch_size: int
    least_share: float  # of tensor-core instructions, in the main loop of every variant


CASES = {
    "dense": Case("2048", "dense(2048, activation = relu)", 4096, 0.45),
    "dense-uneven": Case("1000", "dense(1000, activation = relu)", 3000, 0.45),
    "dense-waves": Case("1536", "dense(1536, activation = relu)", 2048, 0.45),
    "conv-same": Case(
        "32, 32, 64", 'conv2d(64, 3, padding = "same", activation = relu)', 256, 0.35
    ),
    "conv-valid": Case("30, 30, 128", "conv2d(128, 3, activation = relu)", 64, 0.35),
}

# ---- Main loops ----


def main_loop(code: str) -> list[str]:
    """The opcodes of the shortest loop with the most tensor-core instructions."""
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    loops = []
    for line in code.splitlines():
        if label := re.match(r"(\.L_x_\d+):", line):
            labels[label[1]] = len(opcodes)
        elif found := re.match(r"\s+/\*\w+\*/\s+(?:@!?\w+ )?(\w+)", line):
            opcodes.append(found[1])
            target = re.search(r"`\((\.L_x_\d+)\)", line)
            if found[1] == "BRA" and target and target[1] in labels:
                loops.append(opcodes[labels[target[1]] :])
    return max(loops, key=lambda loop: (loop.count("HMMA"), -len(loop)), default=[])


def waits_for_its_turn(code: str) -> bool:
    """ACQBULK is the wait for the launch ahead, and no access to memory may come before it."""
    return re.findall(r"\b(ACQBULK|LDG|LDGSTS|LD|STG|ST|ATOMG)\b", code)[:1] == ["ACQBULK"]


def run(*command: str | Path) -> bytes:
    result = subprocess.run(command, check=False, capture_output=True)
    if result.returncode:
        sys.exit(f"{command[0]} failed: {result.stderr.decode()}")
    return result.stdout


def read_case(build: Path, name: str, gpu: str, precision: str) -> list[tuple[bool, str]]:
    case = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        model, cubin = Path(folder, "net.model"), Path(folder, "net.cubin")
        model.write_text(
            f"model net(x: f32[{case.shape}]) {{ x |> {case.layer} |> {case.layer} |> mean() }}\n"
            f"train {{ loss = mse\n optimizer = sgd()\n batch_size = {case.batch_size} }}\n"
        )
        emit = (build / "tfcc", model, "--gpu", gpu, "--precision", precision, "--emit")
        cubin.write_bytes(run(*emit, "cubin"))
        listing = run(next(PACKAGES.glob("nvidia/*/bin/nvdisasm")), "-c", cubin).decode()
    failures, shares = [], []
    for code in listing.split("\n.text.")[1:]:
        function, loop = code[: code.index(":")], main_loop(code)
        if "launch" in function and gpu == "sm_90" and not waits_for_its_turn(code):
            failures.append((False, f"{name}, {gpu}, {function}: touches memory before its turn"))
        if not function.startswith(f"{precision}_launch"):
            continue
        shares.append(loop.count("HMMA") / max(len(loop), 1))
        faults = {
            "too few": shares[-1] < case.least_share,
            "spills": bool(re.search(r"\b(STL|LDL)\b", code)),
            "converts": any(opcode.startswith("F2F") for opcode in loop),
            "no cp.async": "LDGSTS" not in loop,
        }
        if found := ", ".join(fault for fault, holds in faults.items() if holds):
            failures.append((False, f"{name}, {gpu}, {function}: {shares[-1]:.1%}, {found}"))
    summary = f"{name}, {gpu}, {precision}: {len(shares)} loops"
    if shares:
        summary += f", {min(shares):.0%} to {max(shares):.0%}"
    return [*failures, (len(shares) >= 3 and not failures, summary)]


# ---- Layouts ----


def cute_layout(text: str, atom: str, member: str) -> list[list[int]]:
    """A layout of a CuTe atom, as its offsets by thread and by value."""
    traits = re.search(rf"_Traits<{atom}>\s*(?:: \w+<(\w+)>)?\s*\{{(.*?)\}};", text, re.DOTALL)
    assert traits, f"CuTe has no {atom}"
    found = re.search(rf"using {member}\s*=(.*?);", traits[2], re.DOTALL)
    if not found:
        return cute_layout(text, traits[1], member)
    alias = re.search(rf"using {re.escape(found[1].strip())}\s*=(.*?);", text, re.DOTALL)
    spelling = re.sub(r"Layout|Shape|Stride|[_\s]", "", (alias or found)[1])
    shapes, strides = ast.literal_eval(spelling.replace("<", "(").replace(">", ",)"))

    def offsets(shape: int | tuple[int, ...], stride: int | tuple[int, ...]) -> list[int]:
        if isinstance(shape, int):
            assert isinstance(stride, int)
            return [i * stride for i in range(shape)]
        assert isinstance(stride, tuple)
        result = [0]
        for pair in zip(shape, stride, strict=True):  # the first mode changes fastest
            result = [low + high for high in offsets(*pair) for low in result]
        return result

    threads, values = map(offsets, shapes, strides)
    return [[thread + value for value in values] for thread in threads]


def check_layouts(build: Path) -> list[tuple[bool, str]]:
    stand_in = ctypes.CDLL(str(build / "stand-in/libcuda.so.1"))
    results = []
    text = (CUTE / "atom/mma_traits_sm80.hpp").read_text()
    for op, atom in [
        (MMA_TF32, "SM80_16x8x8_F32TF32TF32F32_TN"),
        (MMA_BF16, "SM80_16x8x16_F32BF16BF16F32_TN"),
    ]:
        for matrix in "abc":
            wanted = cute_layout(text, atom, f"{matrix.upper()}Layout")
            values = range(len(wanted[0]))
            own = [
                [stand_in.stand_in_fragment(op, ord(matrix), lane, i) for i in values]
                for lane in range(32)
            ]
            results.append((own == wanted, f"{atom}: the layout of {matrix}"))
    text = (CUTE / "atom/copy_traits_sm75.hpp").read_text()
    for op, atom in [(LDMATRIX, "SM75_U32x4_LDSM_N"), (LDMATRIX_TRANSPOSED, "SM75_U16x8_LDSM_T")]:
        source, wanted = (cute_layout(text, atom, f"{side}Layout") for side in ("Src", "Dst"))
        loaded = [
            [stand_in.stand_in_matrix_load(op, lane, i) for i in range(8)] for lane in range(32)
        ]
        bits = [
            [source[at // 8][at % 8 * 16 + bit] for at in row for bit in range(16)]
            for row in loaded
        ]
        results.append((bits == wanted, f"{atom}: the layout"))
    return results


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    results = check_layouts(build)
    jobs = [
        (build, name, gpu, precision)
        for name in sys.argv[2:] or CASES
        for gpu in ("sm_80", "sm_90")
        for precision in ("tf32", "bf16")
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for found in pool.map(lambda job: read_case(*job), jobs):
            results += found
    for passed, line in results:
        print("ok    " if passed else "FAILED", line)
    return not all(passed for passed, _ in results)


if __name__ == "__main__":
    sys.exit(main())
