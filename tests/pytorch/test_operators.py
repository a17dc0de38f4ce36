"""Every CPU operator runs on gemmkit, is shown here not to depend on the batch, or raises."""

import itertools
import random

import pytest
import torch
from operator_cases import CASES, last
from torch.nn import functional as F

import gemmkit
from gemmkit.torch import _census, _overrides, _registry, invariant

DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
TOLERANCES = dict(zip(DTYPES, (1e-5, 1e-12, 1e-2, 8e-2), strict=True))

pytestmark = pytest.mark.filterwarnings("ignore:.*(in beta|reduce argument)")


def value_and_gradient(function, x):
    x = x.clone().requires_grad_()
    y = function(x)
    if not y.requires_grad:
        return [y]
    weights = (torch.arange(y[0].numel()) % 11 - 4).view(y.shape[1:]).expand_as(y) / 4
    return [y.detach(), *torch.autograd.grad(y, x, weights.to(y.dtype))]


def assert_near(got, want, dtype):
    scale = TOLERANCES[dtype] * max(want.abs().max().item(), 1e-3)
    torch.testing.assert_close(got, want, atol=scale, rtol=0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", CASES)
def test_a_sample_has_the_same_bits_in_any_batch_and_on_any_threads(name, dtype):
    function, shape = CASES[name]
    x = torch.randn(17, *shape).to(dtype)

    def results(x):
        with torch.no_grad():
            return [function(x), *torch.enable_grad()(value_and_gradient)(function, x)]

    try:
        usual = results(x)
    except NotImplementedError:
        pytest.skip("PyTorch lacks this type")
    with invariant():
        torch.set_num_threads(3)
        together = results(x)
        torch.set_num_threads(1)
        alone = results(x[11:12])
        torch.set_num_threads(2)
        few = results(x[9:12])
    for want, got, one, some in zip(usual, together, alone, few, strict=True):
        assert torch.equal(got[11:12], one) and torch.equal(got[9:12], some)
        assert got.stride() == want.stride()
        assert_near(got, want, dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_a_slice_of_a_batch_has_the_bits_of_a_dense_sample(name, dtype):
    """PyTorch chooses some kernels by contiguity, which a batch can lack where a sample has it."""
    function, shape = CASES[name]
    x = torch.randn(3, 2, *shape).to(dtype)[:, 1]
    with torch.no_grad():
        try:
            usual = function(x)
        except NotImplementedError:
            pytest.skip("PyTorch lacks this type")
        with invariant():
            together, alone = function(x), function(x[1:2].clone())
    assert torch.equal(together[1:2], alone) and together.stride() == usual.stride()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_batch_norm_depends_neither_on_the_layout_nor_on_padding(dtype):
    x, moments = torch.randn(2, 37, 5, 31).to(dtype), torch.rand(4, 37).to(dtype)
    with invariant():
        want = F.batch_norm(x, *moments)
        assert torch.equal(F.batch_norm(last(x), *moments), want)
        assert torch.equal(F.batch_norm(F.pad(x, (3, 4)), *moments)[..., 3:-4], want)
        assert torch.equal(F.batch_norm(x[..., 2:3, 3:4], *moments), want[..., 2:3, 3:4])


def test_every_operator_that_is_trusted_has_a_case():
    with torch.autograd.profiler.profile() as profile, invariant():
        for function, shape in CASES.values():
            value_and_gradient(function, torch.randn(2, *shape))
    seen = {_overrides.family_of(event.name) for event in profile.function_events}
    assert _census.INVARIANT_ALREADY - seen == set()


def test_every_kernel_belongs_to_an_operator():
    kernels = {*_registry.REPLACEMENTS, *_registry.WRAPPERS}
    assert kernels - set(_overrides.cpu_families()) <= {"linalg__powsum"}  # It is a recent one.
    assert not kernels & (_census.WITHOUT_SUMS | _census.INVARIANT_ALREADY)


def elementwise_operators():
    for family, names in _overrides.cpu_families().items():
        operators = [_overrides.overload_of(name) for name in names]
        is_tagged = any(torch.Tag.pointwise in x.tags for x in operators)
        if is_tagged or family in _census.ELEMENTWISE:
            yield from (x for x in operators if not x._schema.is_mutable)


def call_with(operator, tensors, number):
    """Give each argument a plausible value. A `number` also takes the place of each default."""
    tensors, given = itertools.cycle(tensors), {}
    for argument in operator._schema.arguments:
        kind = str(argument.type)
        if kind == "Tensor":
            given[argument.name] = next(tensors)
        elif argument.name == "reduction":
            given[argument.name] = 0
        elif kind in ("number", "float") and argument.name != "alpha":
            given[argument.name] = number
        elif not argument.has_default_value():
            given[argument.name] = {"int": 2, "bool": False, "number": 1}.get(kind)
    result = operator(**given)
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_no_elementwise_result_depends_on_its_place(dtype):
    tensors = (2 * torch.randn(4, 512)).to(dtype)
    spaced = torch.stack([tensors] * 2, -1)[..., 0]
    checked, changing = 0, set()
    with invariant():
        for operator, number in itertools.product(elementwise_operators(), (1.37, 3, -0.5)):
            try:
                whole = call_with(operator, tensors, number)
            except (RuntimeError, IndexError) as error:  # It takes other types or shapes.
                assert "invariant" not in str(error)
                continue
            if getattr(whole, "shape", None) != (512,):
                continue
            tails = [call_with(operator, x, number) for x in tensors[:, :70].split(7, 1)]
            for other in (torch.cat(tails), call_with(operator, spaced, number)):
                if not torch.equal(other.nan_to_num(), whole[: len(other)].nan_to_num()):
                    changing.add(str(operator))
            checked += 1
    assert changing == set() and checked > 300


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_replaced_elementwise_operators_have_pytorchs_values_and_strides(dtype):
    x, y = (torch.randn(2, 5, 7, 9) / 2).to(dtype).permute(0, 3, 1, 2)[..., ::2]
    functions = [F.gelu, F.silu, F.mish, F.elu, F.softplus, torch.tanh, torch.sigmoid, torch.cosh]
    functions += [lambda x: F.gelu(x, approximate="tanh"), lambda x: x.clone().tanh_()]
    functions += [lambda x: x.abs() ** 1.7, lambda x: 2**x, lambda x: x**2, lambda x: x.abs() ** y]
    functions += [lambda x: x.abs().rsqrt(), lambda x: x.atan2(y[0]), lambda x: x.long().sigmoid()]
    for function in functions:
        want = function(x)
        with invariant():
            got = function(x)
        assert got.stride() == want.stride()
        assert_near(got, want, want.dtype)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("_fft_r2c", torch.fft.rfft),
        ("linalg_inv_ex", torch.linalg.inv),
        ("_linalg_svd", torch.linalg.svdvals),
        ("addmm", lambda x: torch.sparse.mm(x.to_sparse(), x)),
        ("to_mkldnn", torch.Tensor.to_mkldnn),
        ("native_batch_norm", torch.nn.BatchNorm1d(4)),
    ],
)
def test_what_cannot_be_promised_raises_and_is_named(name, function):
    x = torch.randn(4, 4)
    with invariant(), pytest.raises(RuntimeError, match=f"aten::{name}.* cannot run inside"):
        function(x)
    function(x)


def test_an_operator_that_nobody_has_listed_is_refused():
    assert not _overrides.is_left_to_pytorch("_int_mm_of_tomorrow", ["aten::_int_mm"])
    overridden = {x.name for x in _overrides.overrides()}
    for family, names in _overrides.cpu_families().items():
        assert _overrides.is_left_to_pytorch(family, names) or overridden >= set(names)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_spelling_of_a_product_has_strict_modes_bits(dtype):
    a, b, bias = torch.randn(9, 700).relu().to(dtype), torch.randn(700, 5).to(dtype), torch.randn(5)
    wide = torch.promote_types(dtype, torch.float32)
    want = gemmkit.matmul(a.to(wide), b.to(wide), strict=True).to(dtype)
    with invariant():
        results = [
            a @ b,
            (b.T @ a.T).T,
            torch.bmm(a[None], b[None])[0],
            torch.einsum("kn,mk->mn", b, a),
            torch.inner(a, b.T),
            torch.stack([b.T @ row for row in a]),
            torch.stack([row.dot(col) for row in a for col in b.T]).view(9, 5),
            torch.matmul(a, b, out=torch.empty(0, dtype=dtype)),
            torch.zeros_like(want).addmm_(a, b),
            torch.addmm(torch.full_like(want, torch.nan), a, b, beta=0),
            F.conv1d(a.T[None], b.T[..., None])[0].T,
        ]
        assert [torch.equal(x, want) for x in results] == [True] * len(results)
        assert torch.equal(F.linear(a, b.T, bias.to(dtype)), want + bias.to(dtype))


def padded(x, dim, left, right, fill):
    before, after = (
        fill(x.new_empty(*x.shape[:dim], n, *x.shape[dim + 1 :])) for n in (left, right)
    )
    return torch.cat([before, x, after], dim)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("left", "right"), [(7, 0), (0, 9), (300, 1)])
def test_padding_on_either_side_changes_no_sum(left, right, dtype):
    scores, values = 30 * torch.randn(2, 5, 600).to(dtype), torch.randn(2, 600, 6).to(dtype)
    terms = torch.randn(2, 5, 600).to(dtype)

    def results(scores, terms, values):
        weights = scores.softmax(-1)  # Many of them are zero.
        return [
            weights @ values,
            weights[0] @ values[0],
            (values.mT @ weights.mT).mT,
            torch.einsum("bkd,bqk->bqd", values, (scores / 64).softmax(-1)),
            terms @ values,
            terms.sum(-1),
            terms.mT.sum((1, 2)),
            terms.norm(dim=-1),
            scores.logsumexp(-1),
            scores.log_softmax(-1).amax(-1),
        ]

    with invariant():
        bare = results(scores, terms, values)
        wide = results(
            padded(scores, 2, left, right, lambda x: x.fill_(-torch.inf)),
            padded(terms, 2, left, right, torch.Tensor.zero_),
            padded(values, 1, left, right, torch.Tensor.normal_),
        )
    assert [torch.equal(x, y) for x, y in zip(bare, wide, strict=True)] == [True] * len(bare)


def test_products_of_triangles_and_bands_are_right():
    full = torch.randint(-3, 4, (2, 300, 300)).float()
    full[full == 0] = 1
    pairs = [(full[0, ::9].triu(), full[1, :, ::7].tril()), (full[0].triu().tril(40), full[1])]
    for a, b in pairs:
        bias = b[-1]
        with invariant():
            got = torch.addmm(bias, a, b)
        assert torch.equal(got, a @ b + bias)


def test_zero_times_infinity_is_still_nan():
    a, b = torch.ones(2, 400), torch.ones(400, 3)
    a[:, :5], b[2, 1] = 0, torch.inf
    with invariant():
        assert (a @ b).isnan().tolist() == [[False, True, False]] * 2


def test_random_convolutions_and_their_gradients_are_exact_on_integers():
    rng = random.Random(0)
    for _ in range(120):
        rank, groups, transposed = rng.randint(1, 3), rng.choice([1, 1, 2, 5]), rng.random() < 0.4
        taps, stride, dilation = ([rng.randint(1, 3) for _ in range(rank)] for _ in range(3))
        padding = [rng.randint(0, 2) for _ in range(rank)]
        sizes = [rng.randint(7, (90, 20, 9)[rank - 1]) for _ in range(rank)]
        channels, filters = rng.choice([1, 3, 31]), rng.choice([1, 7, 67 // groups])
        shape = (groups * channels, filters) if transposed else (groups * filters, channels)
        shapes = (
            (rng.randint(1, 3), groups * channels, *sizes),
            (*shape, *taps),
            (groups * filters,),
        )
        operands = [torch.randint(-2, 3, x).double().requires_grad_() for x in shapes]
        extra = [rng.randrange(x) * transposed for x in stride]
        options = stride, padding, dilation, transposed, extra, groups
        want = torch.convolution(*operands, *options)
        grad = torch.randint_like(want, -2, 3)
        with invariant():
            got = torch.convolution(*operands, *options)
            gradients = torch.autograd.grad(got, operands, grad)
        assert torch.equal(got, want), (shapes, options)
        assert all(map(torch.equal, gradients, torch.autograd.grad(want, operands, grad)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("sizes", [(50,), (13, 15), (5, 6, 7)])
def test_a_depthwise_convolution_has_the_same_bits_on_either_route(sizes, dtype):
    """A stride takes it to the packed patches."""
    rank = len(sizes)
    shapes = (2, 5, *sizes), (10, 1, *(3, 2, 4)[:rank]), (10,)
    operands = [torch.randn(x).to(dtype) for x in shapes]
    options = (2, 1, 0)[:rank], (2, 1, 1)[:rank], False, (0,), 5
    with invariant():
        every, some = (torch.convolution(*operands, (stride,), *options) for stride in (1, 2))
    assert torch.equal(every[(..., *[slice(None, None, 2)] * rank)], some)


def test_errors_integers_and_empty_tensors_are_as_in_pytorch():
    x = torch.ones(2, 4)
    mistakes = [
        lambda: x @ x,
        lambda: x @ x.T.double(),
        lambda: torch.addmm(torch.ones(3), x, x.T),
        lambda: torch.mm(x, x.T, out=torch.empty(2, 2, dtype=torch.float64)),
        lambda: x.sum(2),
        lambda: x.softmax(2),
        lambda: F.conv1d(x[None], torch.ones(1, 3, 2)),
        lambda: F.scaled_dot_product_attention(x, x.T, x),
    ]
    for mistake in mistakes:
        with pytest.raises((RuntimeError, IndexError)) as usual:
            mistake()
        with invariant(), pytest.raises(usual.type) as raised:
            mistake()
        assert "invariant" not in str(raised.value)
    z = torch.complex(x, 2 * x)
    oddities = [
        lambda: x.long() @ x.long().T,
        lambda: F.conv1d(x[None].long(), x[:, :2, None].long()),
        lambda: x.long().sum(1, dtype=torch.float32),
        lambda: x[:, :0] @ x.T[:0],
        lambda: x[:0] @ x.T,
        lambda: x[:0].sum(0),
        lambda: x[:0].softmax(1),
        lambda: F.conv1d(x[None][:0], torch.ones(1, 2, 2)),
        lambda: x[0, 0].sum(0) + x[0, 0].softmax(0) + x[0, 0].norm(),
        lambda: (z @ z.mH).sum(0) + torch.vdot(z[0], z[1]) + z.norm() + z.var(),
        lambda: z.conj().imag @ x.T,
    ]
    for oddity in oddities:
        want = oddity()
        with invariant():
            torch.testing.assert_close(oddity(), want)
