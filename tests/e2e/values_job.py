"""Compares the device with the CPU. Prints one JSON object: each case's name, and its failure or null."""

import copy
import json
import sys
import traceback

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

torch.backends.cudnn.allow_tf32 = False


def outputs_and_gradients(function, inputs, device):
    function = copy.deepcopy(function).to(device) if isinstance(function, nn.Module) else function
    inputs = [
        tensor.detach().to(device, copy=True).requires_grad_(tensor.is_floating_point()) for tensor in inputs
    ]
    outputs = torch.utils._pytree.tree_leaves(function(*inputs))
    differentiable = [output for output in outputs if output.requires_grad]
    if differentiable:
        sum(output.float().sin().sum() for output in differentiable).backward()
    learnt = [*function.parameters()] if isinstance(function, nn.Module) else []
    buffers = [*function.buffers()] if isinstance(function, nn.Module) else []
    return [*outputs, *buffers, *(tensor.grad for tensor in inputs + learnt)]


def assert_like_cpu(function, *inputs, tolerance=1e-4, on_cpu=None):
    expected = outputs_and_gradients(on_cpu or function, inputs, "cpu")
    actual = outputs_and_gradients(function, inputs, "cuda")
    torch.testing.assert_close(actual, expected, check_device=False, rtol=tolerance, atol=tolerance)


def train(model, make_optimizer, inputs, targets, device, autocast=False):
    model = copy.deepcopy(model).to(device)
    optimizer = make_optimizer(model.parameters())
    scaler = torch.amp.GradScaler(device, enabled=autocast)
    losses = []
    for _ in range(4):
        with torch.autocast(device, torch.float16, enabled=autocast):
            loss = F.cross_entropy(model(inputs.to(device)), targets.to(device))
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    return torch.tensor(losses)


def small_network():
    layers = [
        nn.Conv2d(3, 8, 3),
        nn.BatchNorm2d(8),
        nn.ReLU(True),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, groups=8),
    ]
    return (
        nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, 5)),
        torch.randn(6, 3, 10, 10),
        torch.randint(5, (6,)),
    )


def case_training_with_each_optimizer():
    model, inputs, targets = small_network()
    for make in (
        lambda parameters: torch.optim.SGD(parameters, lr=0.1, momentum=0.9),
        lambda parameters: torch.optim.AdamW(parameters, eps=1e-4),
        lambda parameters: torch.optim.Adam(parameters, eps=1e-4, fused=True),
    ):
        torch.testing.assert_close(
            *(train(model, make, inputs, targets, device) for device in ("cuda", "cpu")), rtol=1e-4, atol=1e-4
        )


def case_training_under_autocast():
    model, inputs, targets = small_network()
    single = train(model, torch.optim.SGD, inputs, targets, "cpu")
    torch.testing.assert_close(
        train(model, torch.optim.SGD, inputs, targets, "cuda", True), single, rtol=0, atol=0.02
    )


def case_layers():
    images = torch.randn(2, 4, 6, 6)
    for layer in (
        nn.ConvTranspose2d(4, 2, 3),
        nn.BatchNorm2d(4).eval(),
        nn.InstanceNorm2d(4, affine=True),
        nn.GroupNorm(2, 4),
        nn.LayerNorm(6),
        nn.RMSNorm(6),
        nn.LogSigmoid(),
        nn.Upsample(scale_factor=2, mode="bilinear"),
    ):
        assert_like_cpu(layer, images)
        assert_like_cpu(layer, images.contiguous(memory_format=torch.channels_last))
    assert_like_cpu(
        lambda x, grid: F.grid_sample(x, grid, align_corners=True), images, torch.rand(2, 3, 3, 2)
    )
    assert_like_cpu(nn.EmbeddingBag(9, 4), torch.randint(9, (3, 2)))


def case_reduced_precision():
    for dtype in (torch.float16, torch.bfloat16):
        rows = torch.randn(5, 8, dtype=dtype)
        assert_like_cpu(
            nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU()).to(dtype), rows, tolerance=0.1
        )
        assert_like_cpu(lambda x: x.log_softmax(1, dtype=torch.float32), rows, tolerance=0.05)


def case_recurrent_layers():
    sequence = torch.randn(5, 3, 4)
    for cell in (nn.LSTMCell(4, 6), nn.GRUCell(4, 6)):
        assert_like_cpu(cell, sequence[0])
    for network in (
        nn.LSTM(4, 6, 2, bidirectional=True),
        nn.LSTM(4, 6, 2, proj_size=3, batch_first=True),
        nn.GRU(4, 6, 3, bias=False),
        nn.RNN(4, 6, nonlinearity="relu"),
    ):
        assert_like_cpu(network, sequence)
    assert_like_cpu(OnPacked(nn.GRU(4, 6, 2, bidirectional=True)), sequence)


class OnPacked(nn.Sequential):
    def forward(self, sequence):
        output, state = self[0](nn.utils.rnn.pack_padded_sequence(sequence, [5, 2, 1]))
        return output.data, state


def case_recurrent_dropout_changes_each_call_and_holds_for_backward():
    network = nn.RNN(8, 8, 2, nonlinearity="relu", bias=False, dropout=0.5).cuda()
    sequence = torch.randn(5, 3, 8, device="cuda", requires_grad=True)
    total = network(sequence)[0].sum()
    assert total != network(sequence)[0].sum()
    total.backward()
    # For a fixed mask this network scales with its input, which ties its gradient to its value.
    torch.testing.assert_close((sequence.grad * sequence).sum(), total, rtol=1e-3, atol=1e-3)


def case_attention_backends():
    query, key, value = torch.randn(3, 2, 2, 24, 16)
    bias = torch.randn(1, 2, 24, 24)

    def on(backend, **options):
        def attend(*tensors):
            with sdpa_kernel(backend):
                return F.scaled_dot_product_attention(*tensors, **options)

        return attend

    math = SDPBackend.MATH
    for options in ({}, {"is_causal": True, "scale": 0.3}):
        assert_like_cpu(
            on(SDPBackend.EFFICIENT_ATTENTION, **options),
            query,
            key,
            value,
            on_cpu=on(math, **options),
            tolerance=1e-3,
        )
        for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION):
            assert_like_cpu(
                on(backend, **options),
                query.half(),
                key.half(),
                value.half(),
                on_cpu=on(math, **options),
                tolerance=0.02,
            )
    assert_like_cpu(
        on(SDPBackend.EFFICIENT_ATTENTION), query, key, value, bias, on_cpu=on(math), tolerance=1e-3
    )
    assert_like_cpu(
        nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True), query[0], tolerance=1e-3
    )


def case_attention_dropout_uses_one_mask_in_both_passes():
    query, key = torch.randn(2, 1, 1, 16, 16, device="cuda")
    identity = torch.eye(16, device="cuda")[None, None].requires_grad_()
    weights = F.scaled_dot_product_attention(query, key, identity, dropout_p=0.5)
    weights.backward(identity.detach())
    assert 0.3 < (weights == 0).float().mean() < 0.7
    torch.testing.assert_close(identity.grad, weights.mT, rtol=1e-3, atol=1e-3)


def case_sizes_that_depend_on_values():
    numbers, counts = torch.randn(7, 5), torch.randint(4, (7,))
    assert_like_cpu(lambda x: (x[x > 0], x.nonzero(), x.masked_select(x < 0), torch.where(x > 1)), numbers)
    assert_like_cpu(
        lambda x, n: (
            x.repeat_interleave(n, 0),
            n.bincount(),
            n.unique(return_counts=True),
            torch.isin(n, n[:2]),
        ),
        numbers,
        counts,
    )
    assert_like_cpu(lambda x: x.index_put((x > 0,), x[x > 0] * 2), numbers)


def case_in_place_operators_act_once():
    def change(x, index):
        x = x.clone()
        x.add_(1).mul_(2).addmm_(x.detach().clone(), x.detach().clone())
        x.index_add_(0, index, torch.ones_like(x)).index_put_((index,), torch.ones_like(x), accumulate=True)
        return x

    assert_like_cpu(change, torch.randn(3, 3), torch.tensor([0, 0, 2]))


def case_linear_algebra_and_transforms():
    assert_like_cpu(
        lambda x: (x.inverse(), torch.linalg.svdvals(x), torch.fft.rfft(x).abs(), x.lgamma()),
        torch.rand(4, 4) + 3 * torch.eye(4),
        tolerance=1e-3,
    )


def case_random_numbers_follow_the_devices_generator():
    host_state = torch.get_rng_state()

    def draw():
        return torch.cat(
            [
                torch.randn(500, device="cuda"),
                F.dropout(torch.ones(500, device="cuda")),
                torch.randperm(9, device="cuda"),
            ]
        )

    torch.cuda.manual_seed(1)
    first, second = draw(), draw()
    torch.cuda.manual_seed(1)
    assert torch.equal(draw(), first) and not torch.equal(first, second)
    assert 0.8 < first[:500].std() < 1.2 and first[500:1000].unique().tolist() == [0, 2]
    assert torch.equal(torch.get_rng_state(), host_state)

    ones = torch.ones(100, device="cuda", requires_grad=True)
    dropped = checkpoint(lambda x: F.dropout(x) * x, ones, use_reentrant=False)
    dropped.sum().backward()
    assert torch.equal(ones.grad, 2 * dropped)


def case_streams_events_and_pinned_memory():
    source, result = torch.arange(6.0).pin_memory(), torch.empty(3, 2).pin_memory()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        start.record()
        result.copy_(source.cuda(non_blocking=True).view(2, 3).T * 2, non_blocking=True)
        end.record()
    end.synchronize()
    assert source.is_pinned() and start.elapsed_time(end) > 0
    assert result.tolist() == [[0, 6], [2, 8], [4, 10]]


CASES = {
    name.removeprefix("case_"): case for name, case in list(globals().items()) if name.startswith("case_")
}

if __name__ == "__main__":
    failures = dict.fromkeys(CASES)
    for name, case in CASES.items():
        torch.manual_seed(0)
        try:
            case()
        except Exception:
            failures[name] = traceback.format_exc()
    json.dump(failures, sys.stdout)
