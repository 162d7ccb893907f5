# CelebA with our recipe for photographs: one generator for both directions, and a critic on
# frozen features. Keys that are left out take the tuned defaults.
method: asbm
recipe: reshape
epsilon: 0.01
nfe: 4
data: {dataset: celeba, root: data/celeba, attribute: Male, image_size: 128, flip: true}
reshape: {features: true, view: 64}
# The sizes that have been measured, on a CPU. A GPU can afford more of each.
net: {channels: [40, 48, 96, 128], blocks: 1, middle_blocks: 0, patch: 4, embedding: 64}
train: {steps: 100000, batch_size: 32, checkpoint_seconds: 900}
eval: {features: inception, protocol: legacy_pytorch}
