import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torchdata.stateful_dataloader import StatefulDataLoader

from ladle.torch import Dataset
from specs import RECORDS, indexes, plain

STEPS = 7


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.trained, self.validated = [], []

    def training_step(self, batch):
        self.trained.append(batch)
        return self.weight * batch["image"].mean()

    def validation_step(self, batch):
        self.validated += batch[0].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(folder, train, validation=None, resume=None, **options):
    model = Recorder()
    saver = ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
    trainer = lightning.Trainer(
        max_steps=STEPS,
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[] if resume else [saver],
        enable_checkpointing=not resume,
        **options,
    )
    trainer.fit(model, train, validation, ckpt_path=resume)
    return model


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        ({}, {"limit_train_batches": 3}),
        ({"steps_per_epoch": 3}, {}),
        ({"steps_per_epoch": 5}, {"limit_train_batches": 3}),
        ({"overrides": {"num_steps": STEPS}}, {}),
    ],
    ids=str,
)
def test_a_checkpoint_of_any_step_resumes_exactly(address, tmp_path, settings, options, wrapped):
    def data():
        dataset = Dataset(address, "train", **settings)
        return StatefulDataLoader(dataset, batch_size=None) if wrapped else dataset

    expected = indexes(plain(address, steps=STEPS))
    assert indexes(fit(tmp_path, data(), **options).trained) == expected
    for step in range(1, STEPS):
        resumed = fit(tmp_path, data(), resume=tmp_path / f"step={step}.ckpt", **options)
        assert indexes(resumed.trained) == expected[step:], step


def test_each_validation_is_whole_after_the_sanity_check(address, tmp_path):
    train = Dataset(address, "train", steps_per_epoch=3)
    model = fit(tmp_path, train, Dataset(address, "eval", fields=("index",)))
    assert model.validated == [*range(16), *range(RECORDS), *range(RECORDS)]
