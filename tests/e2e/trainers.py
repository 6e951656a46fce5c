"""Hugging Face's Trainer and Lightning's, with default settings, in the arguments' order.

Each prints its idea of its place, its weights, and whether this rank wrote a checkpoint.
"""

import sys

import torch

torch.manual_seed(0)
TOKENS = torch.randint(16, (8, 4))


def report(name, rank, size, model, wrote):
    weights = sum(parameter.sum().item() for parameter in model.parameters())
    print(f"\n{name} {rank}/{size} {'wrote' if wrote else 'idle'} {weights:.6f}")


def hugging_face():
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    saves = []

    class Model(GPT2LMHeadModel):
        def save_pretrained(self, *arguments, **options):
            saves.append(super().save_pretrained(*arguments, **options))

    model = Model(GPT2Config(vocab_size=16, n_positions=4, n_embd=8, n_layer=1, n_head=1))
    settings = TrainingArguments(
        "hugging_face", max_steps=2, per_device_train_batch_size=2, disable_tqdm=True
    )
    rows = [{"input_ids": row, "labels": row} for row in TOKENS]
    Trainer(model, settings, train_dataset=rows).train()
    report("hugging_face", settings.process_index, settings.world_size, model, saves)


def lightning():
    from lightning import LightningModule, Trainer
    from lightning.pytorch.plugins import TorchCheckpointIO

    saves = []

    class Writer(TorchCheckpointIO):
        def save_checkpoint(self, *arguments, **options):
            saves.append(super().save_checkpoint(*arguments, **options))

    class Model(LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, batch):
            return self.layer(batch.float()).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.001)

    model = Model()
    trainer = Trainer(max_epochs=1, logger=False, enable_progress_bar=False, plugins=[Writer()])
    trainer.fit(model, torch.utils.data.DataLoader(TOKENS, batch_size=2))
    report("lightning", trainer.global_rank, trainer.world_size, model, saves)


for name in sys.argv[1:]:
    {"hugging_face": hugging_face, "lightning": lightning}[name]()
