"""Small random models of each kind, with sizes that no vector divides. Each maps a batch to one."""

import torch
from torch import nn
from torch.nn import functional as F

WIDTH, TOKENS = 40, 301


class Conv1D(nn.Module):
    """As in Hugging Face's GPT-2."""

    def __init__(self, nf, nx):
        super().__init__()
        self.nf = nf
        self.weight = nn.Parameter(torch.randn(nx, nf) / nx**0.5)
        self.bias = nn.Parameter(torch.randn(nf) / 9)

    def forward(self, x):
        return torch.addmm(self.bias, x.flatten(0, -2), self.weight).unflatten(0, x.shape[:-1])


class Experts(nn.Module):
    def __init__(self, is_grouped):
        super().__init__()
        self.is_grouped, self.router = is_grouped, nn.Linear(WIDTH, 4, bias=False)
        self.up = nn.Parameter(torch.randn(4, 272, WIDTH) / 6)
        self.down = nn.Parameter(torch.randn(4, WIDTH, 136) / 12)

    def multiply(self, rows, weights, counts):
        if self.is_grouped:
            return F.grouped_mm(rows, weights.mT, offs=counts.cumsum(0).int())
        return torch.cat(
            [F.linear(x, weights[i]) for i, x in enumerate(rows.split(counts.tolist()))]
        )

    def forward(self, x):
        rows = x.flatten(0, 1)
        shares, chosen = self.router(rows).softmax(-1).topk(2)
        order = chosen.flatten().argsort(stable=True)
        counts = chosen.flatten().bincount(minlength=4)
        gate, up = self.multiply(rows[order // 2], self.up, counts).chunk(2, -1)
        out = self.multiply(F.silu(gate) * up, self.down, counts) * shares.flatten()[order, None]
        return torch.zeros_like(rows).index_add_(0, order // 2, out).view(x.shape)


class Decoder(nn.Module):
    """Token 0 is padding. The head is tied to the embedding."""

    def __init__(self, is_fused=True, feed_forward=None):
        super().__init__()
        self.is_fused, self.norm = is_fused, nn.RMSNorm(WIDTH)
        self.embedding, self.project = nn.Embedding(TOKENS, WIDTH), Conv1D(3 * WIDTH, WIDTH)
        self.feed_forward = feed_forward or nn.Sequential(
            nn.Linear(WIDTH, 301), nn.GELU(), nn.Linear(301, WIDTH, bias=False)
        )
        self.unembed = nn.Linear(WIDTH, TOKENS, bias=False)
        self.unembed.weight = self.embedding.weight

    def forward(self, tokens):
        x = self.embedding(tokens)
        q, k, v = self.project(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        seen = (tokens != 0)[:, None, None].expand(-1, 1, tokens.shape[1], -1).tril()
        if self.is_fused:
            mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=seen)
        else:
            scores = (q @ k.mT / 4).masked_fill(~seen, torch.finfo(x.dtype).min)
            mixed = scores.softmax(-1) @ v
        x = x + mixed.transpose(1, 2).flatten(2)
        return self.unembed(self.norm(x + self.feed_forward(self.norm(x)))) / 8


class Calling(nn.Module):
    def __init__(self, layer, call):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x):
        return self.call(self.layer, x)


def first_output(layer, x):
    return layer(x)[0]


def attend_to_self(layer, x):
    return layer(x, x, x)[0]


def attend_to_others(layer, x):
    others = x[:, :3].cos()
    return layer(x, others, others, need_weights=False)[0]


def translate(layer, x):
    return layer(x, x[:, :4].sin())


def convolutional():
    return nn.Sequential(
        nn.Conv2d(3, 34, 5, stride=2, padding=2, bias=False),
        nn.BatchNorm2d(34),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(34, 34, 3, padding=1, groups=34),
        nn.Hardswish(),
        nn.Conv2d(34, 22, 3, padding="same"),
        nn.GroupNorm(2, 22),
        nn.SiLU(inplace=True),
        nn.ConvTranspose2d(22, 9, 4, stride=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(9, 5),
    )


def attention():
    return nn.MultiheadAttention(WIDTH, 2, batch_first=True)


def recurrent(kind, **options):
    layer = kind(WIDTH, 33, 2, batch_first=True, bidirectional=True, **options)
    return Calling(layer, first_output)


def transformer():
    return Calling(nn.Transformer(WIDTH, 2, 1, 1, 301, batch_first=True), translate)


def tokens(count, dtype):
    return torch.randint(1, TOKENS, (count, 9))


def vectors(count, dtype):
    return torch.randn(count, 9, WIDTH).to(dtype)


def images(count, dtype):
    return torch.randn(count, 3, 21, 23).to(dtype)


MODELS = {
    "decoder": (Decoder, tokens),
    "decoder with spelled-out attention": (lambda: Decoder(is_fused=False), tokens),
    "experts in a loop": (lambda: Decoder(feed_forward=Experts(is_grouped=False)), tokens),
    "grouped experts": (lambda: Decoder(feed_forward=Experts(is_grouped=True)), tokens),
    "self-attention": (lambda: Calling(attention(), attend_to_self), vectors),
    "cross-attention": (lambda: Calling(attention(), attend_to_others), vectors),
    "transformer": (transformer, vectors),
    "lstm": (lambda: recurrent(nn.LSTM), vectors),
    "gru": (lambda: recurrent(nn.GRU), vectors),
    "rnn": (lambda: recurrent(nn.RNN), vectors),
    "convolutional": (convolutional, images),
}


def model_and_batch(name, dtype=torch.float32, count=16):
    build, draw = MODELS[name]
    return build().to(dtype).eval(), draw(count, dtype)
