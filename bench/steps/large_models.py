"""The twins of large-models.mjs."""
import torch
import torch.nn.functional as F
from torch import nn


def table(rows, width):
    embedding = nn.Embedding(rows, width)
    nn.init.normal_(embedding.weight, std=0.02)
    return embedding


def merge_heads(x):
    return x.transpose(1, 2).flatten(2)


class Block(nn.Module):
    def __init__(self, width, heads, causal, dropout):
        super().__init__()
        self.heads, self.causal, self.dropout = heads, causal, dropout
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        batch, length, _ = x.shape
        query, key, value = self.qkv(self.norm1(x)).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        x = x + F.dropout(self.out(merge_heads(attended)), self.dropout)
        return x + F.dropout(self.down(F.gelu(self.up(self.norm2(x)))), self.dropout)


class Transformer(nn.Module):
    def __init__(self, vocabulary, width, heads, layers, causal, dropout=0.1):
        super().__init__()
        self.tokens, self.positions = table(vocabulary, width), table(1024, width)
        self.blocks = nn.Sequential(*(Block(width, heads, causal, dropout) for _ in range(layers)))
        self.head = None if causal else nn.Linear(width, 10)

    def forward(self, ids):
        x = self.blocks(self.tokens(ids) + self.positions(torch.arange(ids.shape[1])))
        return self.head(x.mean(1)) if self.head else (x @ self.tokens.weight.T).flatten(0, 1)


def rms_norm(x, gain):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5) * gain


class LlamaBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain1, self.gain2 = (nn.Parameter(torch.ones(256)) for _ in range(2))
        self.query, self.key, self.value, self.out = (nn.Linear(256, 256, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(256, 768, bias=False) for _ in range(2))
        self.down = nn.Linear(768, 256, bias=False)

    def forward(self, x, cos, sin):
        normed = rms_norm(x, self.gain1)

        def heads(layer):
            return layer(normed).unflatten(-1, (4, -1)).transpose(1, 2)

        def rotate(head):
            low, high = head.chunk(2, -1)
            return head * cos + torch.cat([-high, low], -1) * sin

        attended = F.scaled_dot_product_attention(rotate(heads(self.query)), rotate(heads(self.key)), heads(self.value), is_causal=True)
        x = x + self.out(merge_heads(attended))
        hidden = rms_norm(x, self.gain2)
        gated = self.gate(hidden)
        return x + self.down(gated * torch.sigmoid(gated) * self.up(hidden))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.blocks = table(2048, 256), nn.ModuleList(LlamaBlock() for _ in range(4))
        self.head = nn.Linear(256, 2048, bias=False)
        self.rotation = torch.randn(256, 64).cos(), torch.randn(256, 64).sin()

    def forward(self, ids):
        x = self.tokens(ids)
        for block in self.blocks:
            x = block(x, *self.rotation)
        return self.head(x).flatten(0, 1)


def conv(channels, filters, kernel, stride=1, groups=1):
    return nn.Conv2d(channels, filters, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(filters)


class Residual(nn.Module):
    def __init__(self, branch, shortcut=()):
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*branch), nn.Sequential(*shortcut)

    def forward(self, x):
        return self.branch(x) + self.shortcut(x)


def stages(*widths):
    """Channels, filters and stride: a block that widens also halves the image."""
    return [(channels, filters, 1 if channels == filters else 2) for channels, filters in zip(widths, widths[1:])]


def image_classifier(layers, channels):
    net = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))
    return net.to(memory_format=torch.channels_last)  # PyTorch's faster layout on a CPU


def resnet18():
    layers = [*conv(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for channels, filters, stride in stages(64, 64, 64, 128, 128, 256, 256, 512, 512):
        branch = *conv(channels, filters, 3, stride), nn.ReLU(), *conv(filters, filters, 3)
        layers += Residual(branch, () if stride == 1 else conv(channels, filters, 1, stride)), nn.ReLU()
    return image_classifier(layers, 512)


def mobile():
    layers = [*conv(3, 32, 3, 2), nn.ReLU6()]
    for channels, filters, stride in stages(32, 32, 48, 48, 64, 64, 96, 96):
        wide = 4 * channels
        branch = *conv(channels, wide, 1), nn.ReLU6(), *conv(wide, wide, 3, stride, wide), nn.ReLU6(), *conv(wide, filters, 1)
        layers += [Residual(branch)] if stride == 1 else branch
    return image_classifier(layers, 96)


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = table(200_000, 64), table(50_000, 64)
        self.mlp = nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10))

    def forward(self, ids):
        return self.mlp(torch.cat([self.users(ids[:, 0]), self.items(ids[:, 1])], 1))


def labelled(x):
    return x, torch.randint(10, (len(x),))


def images(side):
    return lambda _: labelled(torch.randn(16, 3, side, side).contiguous(memory_format=torch.channels_last))


def text(batch, length, vocabulary):
    return lambda _: (torch.randint(vocabulary, (batch, length)), torch.randint(vocabulary, (batch * length,)))


def encoder():
    return Transformer(30522, 384, 12, 6, causal=False)


# The network, the batch of a step, and the timed steps.
LARGE_MODELS = {
    "resnet18": (resnet18, images(128), 6),
    "mobile": (mobile, images(96), 8),
    "encoder": (encoder, lambda _: labelled(torch.randint(30522, (16, 64))), 6),
    "ragged": (encoder, lambda step: labelled(torch.randint(30522, (16, 20 + step * 17 % 41))), 14),
    "gpt2": (lambda: Transformer(50257, 768, 12, 6, causal=True), text(2, 128, 50257), 4),
    "llama": (Llama, text(4, 256, 2048), 8),
    "long": (lambda: Transformer(256, 256, 8, 2, causal=True, dropout=0.0), text(4, 1024, 256), 4),
    "recommender": (Recommender, lambda _: labelled(torch.randint(50_000, (1024, 2))), 20),
}
