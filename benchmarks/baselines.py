"""The ways that people scan without actdb. Each runs in a process of its own and prints its images a second.

Imports and loading the model are not counted, which favours the baselines.

    python benchmarks/baselines.py recipe|semanticlens FOLDER COUNT BATCH
    python benchmarks/baselines.py recipe FOLDER COUNT BATCH DEVICE LOADER_PROCESSES
    python benchmarks/baselines.py hooks FOLDER COUNT BATCH MODEL LAYER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from photographs import WEIGHTS
from PIL import Image
from safetensors.torch import load_file
from timing import seconds
from torch.utils.data import DataLoader


def lucent_model():
    from lucent.modelzoo.inceptionv1.InceptionV1 import InceptionV1

    model = InceptionV1(pretrained=False)
    model.load_state_dict(load_file(WEIGHTS))
    return model.eval()


def inception_input(picture):
    scale = 224 / min(picture.size)
    width, height = (max(224, round(side * scale)) for side in picture.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    crop = picture.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + 224, top + 224))
    return torch.from_numpy(np.asarray(crop, np.float32) - 117).permute(2, 0, 1)


class Photographs(torch.utils.data.Dataset):
    name = "photographs"

    def __init__(self, paths, transform):
        self.paths, self.transform = paths, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        return self.transform(Image.open(self.paths[number]).convert("RGB")), 0


def hook_loop(model, layer, transform, paths, batch, device="cpu", workers=0):
    kept = []

    def keep(module, inputs, output):
        cells = output.flatten(2) if output.ndim == 4 else output[:, 1:].transpose(1, 2)
        kept.append((cells.max(2), cells.min(2)))

    def scan():
        if workers:
            for pictures, _ in DataLoader(Photographs(paths, transform), batch, num_workers=workers, pin_memory=True):
                model(pictures.to(device, non_blocking=True))
        else:
            for start in range(0, len(paths), batch):
                some = paths[start : start + batch]
                model(torch.stack([transform(Image.open(path).convert("RGB")) for path in some]).to(device))
        kept[-1][0].values.cpu()  # Waits for the device.

    model.to(device).get_submodule(layer).register_forward_hook(keep)
    return scan


def recipe(paths, batch, device="cpu", workers=0):
    return hook_loop(lucent_model(), "mixed4e_1x1_pre_relu_conv", inception_input, paths, batch, device, int(workers))


def hooks(paths, batch, name, layer):
    if name.startswith("timm/"):
        import timm

        model = timm.create_model(name.removeprefix("timm/"), pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        return hook_loop(model, layer, transform, paths, batch)
    import transformers

    model = getattr(transformers, transformers.AutoConfig.from_pretrained(name).architectures[0]).from_pretrained(name)
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    return hook_loop(
        model, layer, lambda picture: processor(picture, return_tensors="pt").pixel_values[0], paths, batch
    )


def semanticlens(paths, batch):
    from semanticlens.component_visualization import ActivationComponentVisualizer
    from semanticlens.component_visualization.aggregators import aggregate_conv_max

    photographs = Photographs(paths, inception_input)
    branches = [f"mixed4e_{branch}_pre_relu_conv" for branch in ("1x1", "3x3", "5x5", "pool_reduce")]
    visualizer = ActivationComponentVisualizer(
        lucent_model(), photographs, photographs, branches, num_samples=40, aggregate_fn=aggregate_conv_max
    )
    return lambda: visualizer.run(batch_size=batch)


if __name__ == "__main__":
    kind, folder, count, batch, *rest = sys.argv[1:]
    torch.set_grad_enabled(False)
    chosen = sorted(Path(folder).iterdir())[: int(count)]
    scan = {"recipe": recipe, "semanticlens": semanticlens, "hooks": hooks}[kind](chosen, int(batch), *rest)
    print(f"\n{len(chosen) / seconds(scan)}")
