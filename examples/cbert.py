"""Fine-tunes BERT to fill in masked words, on synthetic sentences.

Positions with nothing to predict are labelled -1, which the loss does not ignore. On a GPU the job
dies later, in backward(), with an error about cuBLAS. --fixed labels them -100.
"""

import argparse

import torch
import torch.nn.functional as F
from torch import nn

VOCABULARY = 30522
MASK_TOKEN = 103


class MaskedLanguageModel(nn.Module):
    def __init__(self, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(512, width)
        self.conditions = nn.Embedding(2, width)
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 4 * width, activation="gelu", batch_first=True)
            for _ in range(layers)
        )
        self.transform = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width))
        self.bias = nn.Parameter(torch.zeros(VOCABULARY))
        for table in (self.words, self.positions, self.conditions):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens: torch.Tensor, conditions: torch.Tensor) -> torch.Tensor:
        positions = torch.arange(tokens.size(1), device=tokens.device)
        hidden = self.norm(self.words(tokens) + self.positions(positions) + self.conditions(conditions))
        for layer in self.layers:
            hidden = layer(hidden)
        return F.linear(self.transform(hidden), self.words.weight, self.bias)


def make_batch(size: int, length: int, unlabelled: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    tokens = torch.randint(1000, VOCABULARY, (size, length))
    masked = torch.rand(size, length) < 0.08
    conditions = torch.randint(2, (size, 1)).expand(size, length)
    return tokens.masked_fill(masked, MASK_TOKEN), conditions, tokens.masked_fill(~masked, unlabelled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fixed", action="store_true", help="label unmasked positions -100")
    parser.add_argument("--small", action="store_true", help="two narrow layers instead of BERT-base")
    parser.add_argument("--steps", type=int, default=3)
    args = parser.parse_args()

    torch.manual_seed(0)
    model = (MaskedLanguageModel(64, 2, 2) if args.small else MaskedLanguageModel(768, 12, 12)).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=4e-5)
    for step in range(1, args.steps + 1):
        batch = make_batch(8 if args.small else 32, 64, unlabelled=-100 if args.fixed else -1)
        tokens, conditions, labels = (tensor.cuda() for tensor in batch)
        logits = model(tokens, conditions)
        loss = F.cross_entropy(logits.view(-1, VOCABULARY), labels.view(-1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
