"""The lists that DeepBench, rocblas-bench, the CUTLASS profiler and PyTorch programs leave."""

import warnings

import numpy as np
import pytest
from shapes_helpers import command

import gemmkit
from gemmkit.shapes import Shape, capture, read_shapes

NN, NT = Shape(96, 16, 40, layout="nnn"), Shape(96, 16, 40, layout="ntn")
HALF = Shape(8, 24, 32, layout="tnn", dtype_a="float16")
MIXED = Shape(8, 24, 32, layout="tnn", dtype_a="bfloat16", dtype_c="float32", lda=40, ldc=12)
STACK = Shape(7, 9, 5, layout="ntn", dtype_a="complex128", batch_count=6, broadcast="b", beta=True)
INT8 = Shape(8, 24, 32, layout="tnn", dtype_a="int8")

CUTLASS = (
    "Problem,Provider,OperationKind,Operation,Disposition,Status,gemm_kind,m,n,k,A,B,C,D,alpha,"
    "beta,split_k_mode,batch_count,raster_order,runtime_input_datatype_a,op_class,accum,cta_m,"
    "Bytes,Flops/Byte,Runtime,GB/s,GFLOPs\n"
)


def cutlass_row(sizes, operands, accum="f32", kind="gemm"):
    return (
        f"1,CUTLASS,{kind},kernel_7,passed,success,universal,{sizes},{operands},1,0,serial,1,"
        f"heuristic,invalid,tensorop,{accum},128,4096,3,0.01,2.5,7.5\n"
    )


CUTLASS_NT = cutlass_row("96,16,40", "f32:column,f32:row,f32:column,f32:column")
LISTS = {
    "deepbench sheet": (
        "M,N,K,A Transpose,B Transpose,Time (msec)\n96,16,40,N,N,0.1\n96,16,40,FALSE,TRUE,0.2\n",
        [NN, NT],
    ),
    "deepbench output": (
        "   Running inference benchmark\n      Times\n------------\n\n"
        "    m       n      k      a_t     b_t      precision        time (usec) \n"
        "     96     16     40      0      1        float          31\n"
        "      8     24     32      1      0         half          12\n"
        " Total kernels: 2\n",
        [NT, HALF],
    ),
    "deepbench header": (
        "// m, n, k, a_t, b_t\nstd::vector<std::tuple<int, int, int, bool, bool>> mine = {\n"
        "  std::make_tuple(96, 16, 40, false, false),\n  // std::make_tuple(1, 1, 1, true, true),\n"
        "  std::make_tuple(96, 16, 40, false, true)\n};\n",
        [NN, NT],
    ),
    "rocblas outputs": (
        "Device ID 0 : a GPU\ntransA,transB,M,N,K,alpha,lda,beta,ldb,ldc,rocblas-Gflops,us\n"
        "N,N,96,16,40,1,96,0,40,96, 12.5, 9\nwith 16 GB memory, max. SCLK 1500 MHz\n"
        "function,transA,transB,M,N,K,lda,stride_a,ldb,stride_b,beta,ldc,stride_c,Batch_Count,us\n"
        "rocblas_zgemm_strided_batched,N,C,7,9,5,7,35,9,0,0.5,7,63,6,11\n",
        [NN, STACK],
    ),
    "rocblas commands": (
        "#!/bin/sh\n./rocblas-bench -f gemm -m 96 -n 16 -k 40 --alpha -1.0 >> out.txt\n"
        "#./rocblas-bench -f gemm -m 1 -n 1 -k 1\nepoch 1 of 3\n"
        "./rocblas-bench -f gemm -r h --transposeA T --transposeB N -m 8 -n 24 -k 32 --beta 0\n"
        "rocblas-bench -f gemm_ex --transposeA T --transposeB N -m 8 -n 24 -k 32 \\\n"
        "  --a_type bf16_r --lda 40 --b_type bf16_r --c_type f32_r --ldc 8 --d_type f32_r \\\n"
        "  --ldd 12 --compute_type f32_r --algo 0 --flags 0\n",
        [NN, HALF, MIXED],
    ),
    "rocblas corrections": (
        "rocblas-bench -f gemm -m 96 -n 16 -k 40 --lda 95 --ldb 1 --ldc -1; "
        "rocblas-bench --transposeB T --sizem 96 --sizen 16 --sizek=40 --lda 96 --ldb 15\n"
        "rocblas-bench -f gemm_ex --transposeA T -m 8 -n 24 -k 32 --a_type bf16_r --lda 40 "
        "--b_type bf16_r --ldb 24 --d_type f32_r --ldd 12\n"
        "- { rocblas_function: rocblas_sgemm, transB: 'T', M: 96, N: 16, K: 40, lda: 8 }\n",
        [NN, NT, MIXED],
    ),
    "deepbench header on one line": (
        "{std::make_tuple(96, 16, 40, false, false), std::make_tuple(96, 16, 40, false, true)};",
        [NN, NT],
    ),
    "rocblas profile": (
        "- { rocblas_function: \"rocblas_hgemm\", transA: 'T', transB: 'N', M: 8, N: 24, K: 32 }\n"
        '- { rocblas_function: "rocblas_gemm_ex", atomics_mode: atomics_allowed, a_type: "i8_r", '
        'b_type: "i8_r", c_type: "i32_r", d_type: "i32_r", compute_type: "i32_r", transA: \'T\', '
        "transB: 'N', M: 8, N: 24, K: 32, beta: 0.0, flags: none, call_count: 5 }\n",
        [HALF, INT8],
    ),
    "cutlass": (
        CUTLASS
        + CUTLASS_NT
        + cutlass_row("8,24,32", "f16:row,f16:column,void:row,f16:column")
        + cutlass_row("8,24,32", "s8:row,s8:column,s32:column,s32:column", "s32"),
        [NT, HALF, INT8],
    ),
    "cutlass output": (
        "  Status: Success\n" * 300 + f"\nCSV Results:\n\n{CUTLASS}{CUTLASS_NT}",
        [NT],
    ),
    "row-major blas": (
        "order,transa,transb,m,n,k\nRowMajor,NoTrans,Trans,96,16,40\nColMajor,N,T,96,16,40\n",
        [Shape(96, 16, 40, layout="tnt"), NT],
    ),
    "torch": (
        "M,N,K,bias,activation,dtype\n8,9,7,False,None,torch.bfloat16\n8,9,7,True,,torch.float\n",
        [Shape(8, 9, 7, dtype_a="bfloat16"), Shape(8, 9, 7, bias="col")],
    ),
    "labels": ("function,type,m,n,k,grouped\nforward,ffn,1,2,3,0\n", [Shape(1, 2, 3)]),
}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "list").write_text(text)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*ignoring some values")
            return read_shapes(tmp_path / "list")

    return read


@pytest.mark.parametrize(("text", "expected"), LISTS.values(), ids=LISTS)
def test_a_list_is_read_as_its_tool_means_it(read, text, expected):
    assert read(text) == expected


def test_calls_are_counted(read):
    assert [shape.count for shape in read(LISTS["rocblas profile"][0])] == [1, 5]


@pytest.mark.parametrize("transposes", ["NN", "NT", "TN", "TT"])
def test_a_row_is_the_shape_that_such_a_blas_call_is_logged_as(read, tmp_path, transposes):
    def operand(rows, cols, letter):
        stored = np.ones((rows, cols) if letter == "N" else (cols, rows), "f", order="F")
        return stored if letter == "N" else stored.T

    a, b = operand(5, 7, transposes[0]), operand(7, 6, transposes[1])
    with capture(tmp_path / "log"):
        gemmkit.gemm(a, b, operand(5, 6, "N"), threads=1)
    listed = read(f"transA,transB,M,N,K,threads\n{','.join(transposes)},5,6,7,1\n")
    assert listed == read_shapes(tmp_path / "log")


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("trans", "NT", "'trans' is no field of a shape. Its value 'NT' may change the product"),
        ("row_major", "False", "'row_major' is no field"),
        ("input", "fp16", "'input' is no field"),
        ("weights", "e4m3", "'weights' is no field"),
        ("num_batches", "8", "'num_batches' is no field"),
        ("bias_vector", "1", "'bias_vector' is no field"),
        ("B", "8", "B must be a type and an order"),
        ("transA", "X", "trans_a must be N, T or C"),
        ("layout,transA", "ttt,N", "layout is 'ttt', but other fields imply 'nnn'"),
        ("dtype", "flaot32", "dtype is 'flaot32'"),
    ],
)
def test_what_may_change_the_product_is_refused_by_name(read, column, value, words):
    with pytest.raises(ValueError, match=f"line 3: {words}"):
        read(f"m,n,k,{column}\n1,2,3{',' * (column.count(',') + 1)}\n4,5,6,{value}\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (cutlass_row("8,8,8", "e5m2:row,e4m3:column,f16:row,f16:row"), "dtype_a is 'e5m2'"),
        (cutlass_row("8,8,8", "s4:row,s4:column,s32:row,s32:row", "s32"), "dtype_a is 's4'"),
        (cutlass_row("8,8,8", "s8:row,s8:row,f16:row,f16:row"), "gemmkit does not multiply int8"),
        (cutlass_row("8,8,8", "f16:row," * 3 + "f16:row", kind="spgemm"), "'spgemm' is no matrix"),
    ],
)
def test_a_row_without_a_kernel_is_skipped(read, text, cause):
    with pytest.warns(RuntimeWarning, match=rf"line 2: skipping 2 row\(s\): {cause}"):
        assert read(CUTLASS + text + CUTLASS_NT + text) == [NT]


def test_other_routines_of_a_log_are_skipped(read):
    text = "rocblas-bench -f trsm --side L --uplo U -m 8 -n 8\nrocblas-bench -m 96 -n 16 -k 40\n"
    with pytest.warns(RuntimeWarning, match="line 1: skipping 1 row.*'trsm' is no matrix product"):
        assert read(text) == [NN]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("-k 0", "is empty"), ("-k 4 --batch_count 0", "is empty"), ("-k 4 -f geam_ex", "no matrix")],
)
def test_a_logged_call_that_multiplies_nothing_is_skipped(read, flags, cause):
    text = f"rocblas-bench -m 96 \\\n -n 16 -k 40\n\nrocblas-bench -m 8 -n 8 {flags}\n"
    with pytest.warns(RuntimeWarning, match=f"line 4: skipping 1 row.*{cause}"):
        assert read(text) == [NN]


def test_predictions_are_a_list_of_their_shapes(read, tmp_path, capsys):
    read(LISTS["deepbench sheet"][0])
    out = command(capsys, "predict", tmp_path / "list", "--hardware", "graviton3")[1]
    assert read(out) == [NN, NT]
