"""What the processor can run."""

cdef extern from "atomics.h":
    # The compiler wants each feature as a literal, so each test is spelled as a constant.
    const bint AVX2 'cpu_supports("avx2")'
    const bint FMA 'cpu_supports("fma")'
    const bint BMI2 'cpu_supports("bmi2")'
    const bint AVX512F 'cpu_supports("avx512f")'
    const bint AVX512BW 'cpu_supports("avx512bw")'
    const bint AVX512DQ 'cpu_supports("avx512dq")'
    const bint AVX512VL 'cpu_supports("avx512vl")'


def instruction_sets():
    """The instruction sets that run here, slowest first."""
    names = ["baseline"]
    if AVX2 and FMA and BMI2:
        names.append("avx2")
        if AVX512F and AVX512BW and AVX512DQ and AVX512VL:
            names.append("avx512")
    return names
