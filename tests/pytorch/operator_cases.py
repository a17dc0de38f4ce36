"""For each operator that sums, a function of a batch and the shape of one sample."""

from functools import cache, partial

import torch
from torch import nn
from torch.nn import functional as F


@cache
def _drawn(shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return (torch.randn(shape, generator=generator) / shape[-1] ** 0.5).bfloat16()


def w(x, *shape):
    """A fixed weight that every type holds exactly."""
    return _drawn(shape).to(x.dtype)


def picks(count, limit):
    return torch.arange(count) * 7 % limit


def last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def positive(x):
    return x.abs() + 0.5


def conv(rank, filters, channels, taps, transposed=False, layout=lambda x: x, **options):
    function = getattr(F, f"conv{'_transpose' * transposed}{rank}d")
    outputs = channels * options.get("groups", 1) if transposed else filters
    return lambda x: function(
        layout(x), w(x, filters, channels, *taps) / 4, w(x, outputs), **options
    )


def attention(**options):
    return lambda x: F.scaled_dot_product_attention(*x.unbind(1), **options)


def resized(size, mode, layout=lambda x: x, **options):
    return lambda x: F.interpolate(layout(x), size, mode=mode, **options)


def bags(x, mode):
    rows = torch.arange(len(x) * x.shape[1]).view(len(x), -1)
    return F.embedding_bag(rows, x.flatten(0, 1), mode=mode)


def per_token(x, function):
    """As a mixture of experts gathers its tokens: the samples are rows of one matrix."""
    index = torch.arange(len(x)).repeat(x.shape[1])
    return function(x.new_zeros(len(x), x.shape[2]), index, x.transpose(0, 1).flatten(0, 1))


def ctc(x):
    steps = x.log_softmax(-1).transpose(0, 1)
    targets = (picks(6, 9) + 1).expand(len(x), -1)
    return F.ctc_loss(steps, targets, (x.shape[1],) * len(x), (6,) * len(x), reduction="none")


def fractional(x):
    rank = x.ndim - 2
    places = x.new_full((*x.shape[:2], rank), 0.5)
    pool = F.fractional_max_pool2d if rank == 2 else F.fractional_max_pool3d
    return pool(x, 3, output_size=4, _random_samples=places)


def renormed_rows(x):
    table = x.detach().flatten(0, 1).clone()
    return F.embedding(torch.arange(len(table)).view(len(x), -1), table, max_norm=1.0)


def looked_up(x):
    rows = picks(50, x.shape[1]) + x.shape[1] * torch.arange(len(x))[:, None]
    return F.embedding(rows, x.flatten(0, 1))


def counted(x):
    bins = picks(x.shape[1], 5) + 5 * torch.arange(len(x))[:, None]
    return torch.bincount(bins.flatten(), x.detach().flatten()).view(len(x), 5).to(x.dtype)


def encoder_layer(x):
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        layer = nn.TransformerEncoderLayer(30, 2, 301, activation="gelu", batch_first=True)
        return layer.bfloat16().to(x.dtype).eval()(x)


def labels(x, *shape):
    return picks(torch.Size(shape).numel(), x.shape[1]).view(shape).expand(len(x), *shape)


LINE, IMAGE, VOLUME, HEADS = (7, 301), (19, 13, 15), (5, 7, 9, 11), (3, 2, 37, 24)
NONE = {"reduction": "none"}

# fmt: off
CASES = {
    "linear": (lambda x: F.linear(x, w(x, 70, 301), w(x, 70)), LINE),
    "linear of a slice": (lambda x: F.linear(x[:, -2:], w(x, 70, 301), w(x, 70)), LINE),
    "linear after relu": (lambda x: F.linear(x.relu(), w(x, 70, 301)), LINE),
    "bilinear": (lambda x: F.bilinear(x, x, w(x, 5, 33, 33)), (33,)),
    "mv": (lambda x: x @ w(x, 301), (301,)),
    "addmv": (lambda x: torch.addmv(x[:, 0], x, w(x, 301), beta=2, alpha=0.5), (301,)),
    "addr": (lambda x: torch.addr(x, x[:, 0], w(x, 37), beta=0.3, alpha=0.7), (37,)),
    "bmm": (lambda x: x @ x.mT, LINE),
    "baddbmm": (lambda x: torch.baddbmm(x[..., :7], x, x.mT, beta=0.5, alpha=0.25), LINE),
    "addbmm": (lambda x: torch.addbmm(w(x, 9), x.transpose(0, 1), w(x, 7, 301, 9)), LINE),
    "einsum": (lambda x: torch.einsum("bik,kj,ij->bj", x, w(x, 301, 9), w(x, 7, 9)), LINE),
    "tensordot": (lambda x: torch.tensordot(x, w(x, 7, 301, 5), 2), LINE),
    "vecdot": (lambda x: torch.linalg.vecdot(x, x), LINE),
    "cross": (lambda x: torch.linalg.cross(x, x.flip(1), dim=-1), (301, 3)),
    "cdist": (lambda x: torch.cdist(x.flatten(0, 1), w(x, 9, 301)).view(len(x), -1), LINE),
    "trace": (lambda x: torch.stack([torch.trace(m) for m in x]), (33, 33)),
    "conv1d": (conv(1, 33, 7, (5,), stride=3, padding=4, dilation=2), LINE),
    "conv2d": (conv(2, 70, 33, (3, 3), padding=1), (33, 13, 15)),
    "conv2d, channels last": (conv(2, 9, 19, (3, 2), layout=last, stride=2), IMAGE),
    "conv2d, pointwise": (conv(2, 300, 19, (1, 1)), IMAGE),
    "conv2d, depthwise": (conv(2, 76, 1, (3, 3), padding=1, groups=38), (38, 9, 11)),
    "conv3d": (conv(3, 6, 2, (2, 3, 3), padding=(0, 1, 2), groups=2), (4, 7, 9, 11)),
    "conv3d, channels last": (conv(3, 6, 5, (4, 4, 4), layout=last), VOLUME),
    "transposed 1d": (conv(1, 7, 5, (2,), True, stride=3, output_padding=1), LINE),
    "transposed 2d": (conv(2, 19, 6, (4, 3), True, stride=2, padding=1, dilation=(1, 2)), IMAGE),
    "transposed 3d": (conv(3, 4, 3, (3, 3, 3), True, stride=(1, 2, 3), groups=2), (4, 3, 4, 5)),
    "attention": (attention(), HEADS),
    "attention, causal": (attention(is_causal=True, scale=0.3), HEADS),
    "attention, masked": (attention(attn_mask=picks(37, 5).view(1, 37) > 0), HEADS),
    "attention, one head": (attention(), (3, 37, 24)),
    "attention, shared heads": (lambda x: F.scaled_dot_product_attention(
        x[:, 0], x[:, 1, :1], x[:, 2, :1], enable_gqa=True), HEADS),
    "attention, shared keys": (lambda x: F.scaled_dot_product_attention(
        x[:, 0], w(x, 1, 2, 9, 24), w(x, 1, 2, 9, 24)), HEADS),
    "attention, narrow values": (lambda x: F.scaled_dot_product_attention(
        x[:, 0], x[:, 1], x[:, 2, ..., :5]), HEADS),
    "encoder layer": (encoder_layer, (7, 30)),
    "sum": (lambda x: x.sum(1), (40001,)),
    "sum of columns": (lambda x: x.sum(1), (301, 19)),
    "mean": (lambda x: last(x).mean((2, 3), keepdim=True), IMAGE),
    "nansum": (lambda x: x.masked_fill(x > 1, torch.nan).nansum(-1), LINE),
    "prod": (lambda x: (1 + x / 16).prod(-1), LINE),
    "var": (lambda x: x.var((1, 2), correction=0), LINE),
    "std_mean": (lambda x: torch.stack(torch.std_mean(x, -1), 1), LINE),
    "norm": (lambda x: x.norm(dim=1) + x.norm(3, dim=1) + x.norm(torch.inf, dim=1), LINE),
    "normalize": (lambda x: F.normalize(x, dim=-1), LINE),
    "renorm": (lambda x: x.renorm(2, 0, 1.0), LINE),
    "logsumexp": (lambda x: x.logsumexp(-1), LINE),
    "cumsum": (lambda x: x.cumsum(1).cumsum(2), LINE),
    "cumprod": (lambda x: (1 + x / 16).cumprod(-1), LINE),
    "logcumsumexp": (lambda x: x.logcumsumexp(-1), LINE),
    "softmax": (lambda x: x.softmax(-1), LINE),
    "softmax of columns": (lambda x: x.softmax(1), LINE),
    "log_softmax": (lambda x: x.log_softmax(1) + x.log_softmax(2), LINE),
    "glu": (lambda x: F.glu(x, 1), (6, 301)),
    "layer norm": (lambda x: F.layer_norm(x, (301,), w(x, 301), w(x, 301)), LINE),
    "rms norm": (lambda x: F.rms_norm(x, (301,), w(x, 301), 1e-5), LINE),
    "group norm": (lambda x: F.group_norm(last(x), 2, w(x, 6), w(x, 6)), (6, 45, 47)),
    "instance norm": (F.instance_norm, IMAGE),
    "batch norm": (lambda x: F.batch_norm(x, w(x, 19), positive(w(x, 19)), w(x, 19)), IMAGE),
    "batch norm of rows": (lambda x: F.batch_norm(x, w(x, 301), positive(w(x, 301))), (301,)),
    "local response norm": (partial(F.local_response_norm, size=3), IMAGE),
    "average pool 2d": (lambda x: F.avg_pool2d(x, 3, 2, 1) + F.avg_pool2d(last(x), 3, 2, 1), IMAGE),
    "average pool 3d": (lambda x: F.avg_pool3d(x, 3, 2, 1), VOLUME),
    "adaptive average 2d": (lambda x: F.adaptive_avg_pool2d(last(x), (4, 6)), IMAGE),
    "adaptive average 3d": (lambda x: F.adaptive_avg_pool3d(x, (3, 4, 5)), VOLUME),
    "max pool 2d": (lambda x: F.max_pool2d(x, 3, 1), IMAGE),
    "max pool 3d": (lambda x: F.max_pool3d(x, 3, 1), VOLUME),
    "adaptive max 2d": (lambda x: F.adaptive_max_pool2d(x, (4, 6)), IMAGE),
    "adaptive max 3d": (lambda x: F.adaptive_max_pool3d(x, (3, 4, 5)), VOLUME),
    "fractional max 2d": (fractional, IMAGE),
    "fractional max 3d": (fractional, VOLUME),
    "fold": (lambda x: F.fold(x, (9, 10), 3), (18, 56)),
    "unfold": (lambda x: x.unfold(-1, 7, 2), LINE),
    "linear resize": (resized(777, "linear"), LINE),
    "bilinear resize": (resized((70, 71), "bilinear"), (3, 13, 15)),
    "bilinear resize, channels last": (resized((20, 21), "bilinear", last), IMAGE),
    "bicubic resize": (resized((20, 21), "bicubic"), IMAGE),
    "trilinear resize": (resized((9, 12, 13), "trilinear"), VOLUME),
    **{f"antialiased {mode}": (resized((7, 6), mode, antialias=True), IMAGE)
       for mode in ("bilinear", "bicubic")},
    **{f"{mode} {len(shape) - 1}d": (resized(23 if shape != LINE else 999, mode), shape)
       for mode in ("nearest", "nearest-exact") for shape in (LINE, IMAGE, VOLUME)},
    **{f"{mode} {len(shape) - 1}d": (
        partial(F.pad, pad=(2, 3) * (len(shape) - 1), mode=mode), shape)
       for mode in ("reflect", "replicate") for shape in (LINE, IMAGE, VOLUME)},
    "grid sample 2d": (lambda x: F.grid_sample(
        x, w(x, 1, 9, 11, 2).expand(len(x), -1, -1, -1), align_corners=False), IMAGE),
    "grid sample 3d": (lambda x: F.grid_sample(
        x, w(x, 1, 3, 9, 11, 3).expand(len(x), -1, -1, -1, -1), align_corners=False), VOLUME),
    "embedding": (looked_up, LINE),
    "embedding with a largest norm": (renormed_rows, LINE),
    "embedding bag": (lambda x: bags(x, "sum") + bags(x, "mean"), LINE),
    "embedding bag without gradients": (lambda x: bags(x.detach(), "sum"), LINE),
    "index_add": (lambda x: per_token(x, lambda out, i, rows: out.index_add(0, i, rows)), LINE),
    "index_put": (lambda x: per_token(
        x, lambda out, i, rows: out.index_put((i,), rows, True)), LINE),
    "index_reduce": (lambda x: per_token(
        x, lambda out, i, rows: out.index_reduce(0, i, rows, "mean")), LINE),
    "scatter_add": (lambda x: per_token(
        x, lambda out, i, rows: out.scatter_add(0, i[:, None].expand_as(rows), rows)), LINE),
    "scatter_reduce": (lambda x: per_token(x, lambda out, i, rows: out.scatter_reduce(
        0, i[:, None].expand_as(rows), rows, "mean")), LINE),
    "scatter": (lambda x: x.detach().scatter(1, labels(x, 900), 0.3, reduce="add"), (301,)),
    "segment_reduce": (lambda x: torch.segment_reduce(
        x.detach().flatten(0, 1), "sum", lengths=torch.full((len(x),), 7)), LINE),
    "bincount": (counted, (301,)),
    "cross entropy": (lambda x: F.cross_entropy(x, labels(x), **NONE), (301,)),
    "cross entropy 2d": (lambda x: F.cross_entropy(x, labels(x, 13, 15), **NONE), IMAGE),
    "binary cross entropy": (lambda x: F.binary_cross_entropy(
        x.sigmoid() / 2, torch.ones_like(x) / 4, **NONE), LINE),
    "distances": (lambda x: sum(
        loss(x, x.flip(1), **NONE) for loss in (F.mse_loss, F.huber_loss, F.smooth_l1_loss)), LINE),
    "margin": (lambda x: F.multi_margin_loss(x, labels(x), **NONE), (301,)),
    "multilabel margin": (lambda x: F.multilabel_margin_loss(x, labels(x, 31), **NONE), (31,)),
    "ctc": (ctc, (20, 11)),
}
# fmt: on
