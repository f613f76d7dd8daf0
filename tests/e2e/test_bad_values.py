import pytest
from harness import text_of

SETUP = """
def on_gpu(values):
    return torch.tensor(values, device="cuda")

x = torch.rand(4, 5, device="cuda")
nan = float("nan")
"""

LABEL, INDEX, NON_FINITE = "label-out-of-range", "index-out-of-range", "non-finite"

FAULTS = {
    "class": ("F.cross_entropy(x, on_gpu([0, 1, 5, 2]))", LABEL, "target 5; valid targets are 0..4"),
    "pixels": (
        "F.cross_entropy(x.view(1, 4, 5, 1), on_gpu([255] * 5).view(1, 5, 1))",
        LABEL,
        "255; valid targets are 0..3",
    ),
    "not ignored": ("F.nll_loss(x, on_gpu([0, -1, -100, 2]), ignore_index=-1)", LABEL, "target -100"),
    "logits": (
        "F.binary_cross_entropy(on_gpu([0.5, 1.5]), on_gpu([0.0, 1.0]))",
        LABEL,
        "input 1.5; valid values are 0..1",
    ),
    "mask": ("nn.BCELoss()(on_gpu([0.5]), on_gpu([255.0]))", LABEL, "target 255"),
    "nan input": ("F.binary_cross_entropy(on_gpu([0.5, nan]), on_gpu([0.0, 1.0]))", NON_FINITE, "NaN"),
    "embedding": (
        "nn.Embedding(10, 3).cuda()(on_gpu([[1, 10]]))",
        INDEX,
        "embedding got the index 10; valid indices are 0..9",
    ),
    "bag": ("nn.EmbeddingBag(10, 3).cuda()(on_gpu([[1, 12]]))", INDEX, "index 12"),
    "subscript": (
        "x[:, on_gpu([-5, -6])]",
        INDEX,
        "index -6 for dimension 1 of size 5; valid indices are -5..4",
    ),
    "host subscript": ("x[torch.tensor([1, 4])]", INDEX, "index 4 for dimension 0"),
    "assignment": (
        "x[on_gpu([True, False, False, False]), on_gpu([7])] = 0",
        INDEX,
        "index 7 for dimension 1",
    ),
    "gather": ("x.gather(1, on_gpu([[-1]]).expand(4, 3))", INDEX, "gather got the index -1"),
    "scatter": ("x.scatter_add_(0, on_gpu([[4]]), x)", INDEX, "scatter_add got the index 4"),
    "select": ("x.index_select(-1, on_gpu([9]).int())", INDEX, "index 9 for dimension 1"),
    "one hot": ("F.one_hot(on_gpu([3]), 3)", INDEX, "index 3"),
    "take": ("x.take(on_gpu([2**40 + 1]))", INDEX, f"index {2**40 + 1}"),
    "sampling": (
        "torch.multinomial(on_gpu([[0.5, nan]]).half(), 1)",
        NON_FINITE,
        "multinomial got the probability NaN",
    ),
    "infinite": ("torch.multinomial(on_gpu([0.5, float('inf')]), 1)", NON_FINITE, "inf"),
    "all masked": (
        "torch.multinomial(on_gpu([[1.0, 0], [0, 0]]), 1)",
        "invalid-probability",
        "all 0 (row 1)",
    ),
    "chance": ("torch.bernoulli(on_gpu([0.5, nan]))", NON_FINITE, "bernoulli"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_value_is_named_with_its_range_and_line(job, name):
    statement, cause, words = FAULTS[name]
    script = job(f"{SETUP}\n{statement}  # <-\ny = x @ x.T\nprint(y.sum().item())\n")
    result = script.run()
    finding = result.verdict(cause)
    assert result.status != 0
    assert words in finding["summary"]
    script.assert_blamed(finding)


def test_legal_oddities_are_no_fault(job):
    job(f"""{SETUP}
x[on_gpu([-4, -1])], x[on_gpu([[3]]), on_gpu([-5])], x[x > 2], x.take(on_gpu([-20]))
x.index_fill(1, on_gpu([-5]), 0)
x[on_gpu([]).long(), on_gpu([99])[:0]], x[:, :0][on_gpu([3])]
F.cross_entropy(x, on_gpu([0, 255, 255, 4]), ignore_index=255)
F.cross_entropy(x, on_gpu([-100] * 4))
F.cross_entropy(x, x.softmax(1))
F.cross_entropy(x[0], on_gpu(4))
F.embedding(on_gpu([[0, 99], [3, 99]])[:, 0], x)
F.binary_cross_entropy(on_gpu([0.0, 1.0]), on_gpu([1.0, 0.3]))
F.binary_cross_entropy_with_logits(x * 100, x)
torch.multinomial(on_gpu([[0, 7.0], [1e30, 0]]), 1)
try:
    x.gather(0, on_gpu([99]))  # refused on the host, for its rank
except RuntimeError:
    pass
torch.cuda.synchronize()
""").run().assert_healthy()


def test_the_first_of_two_faults_is_blamed_in_its_step(job):
    script = job("""
        table = nn.Embedding(8, 4).cuda()
        optimizer = torch.optim.SGD(table.parameters(), lr=0.1)

        def embed(tokens):
            return table(tokens)  # <-

        for step in range(5):
            tokens = torch.full((2,), 6 + step, device="cuda")
            F.cross_entropy(embed(tokens), tokens - 4).backward()
            optimizer.step()
        torch.cuda.synchronize()
    """)
    finding = script.run().verdict("index-out-of-range")
    script.assert_blamed(finding)
    assert finding["step"] == 3
    assert "num_embeddings at least 9" in text_of(finding, "remedies")


def test_a_fault_on_another_stream_and_thread_is_found_though_the_job_hides_it(job):
    script = job("""
        import os, threading

        def work():
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.zeros(3, device="cuda")[torch.full((1,), 3, device="cuda")]  # <-
                try:
                    torch.cuda.synchronize()
                except RuntimeError:
                    os._exit(7)

        threading.Thread(target=work).start()
    """)
    result = script.run()
    script.assert_blamed(result.verdict("index-out-of-range"))
    assert result.status == 7


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("x @ x", "shape-mismatch"),
        ("x + torch.ones(4, 5)", "wrong-device"),
        ("{}['lr']", "not-cuda"),
    ],
)
def test_an_ordinary_exception_is_not_taken_for_a_device_fault(job, statement, cause):
    script = job(f"{SETUP}\n{statement}  # <-\n")
    script.assert_blamed(script.run().verdict(cause))
