# The paper's loss and schedule on coloured MNIST, sized for half an hour on one CPU core.
# The networks are narrow, and the learning rates are higher and fall as in its CelebA run.
method: asbm
preset: none
epsilon: 1
nfe: 4
data: {dataset: coloured_mnist, root: data/mnist, digits: [2, 3]}
net: {channels: [32, 64, 64], patch: 2, blocks: 1, middle_blocks: 0, embedding: 64}
schedule:
  kind: iterative
  coupling: ot
  first_steps: 4500
  rounds: 2
  round_steps: 100
  reuse: 4
  refresh: 4
  buffer: 1024
train:
  batch_size: 32
  rate: 5e-4
  critic_rate: 5e-4
  cosine_floor: 1e-5
  betas: [0.5, 0.9]
  ema: 0.99
  checkpoint_seconds: 60
asbm: {latent: 100, r1: 0.02, r1_interval: 15, critic_patch: 2, critic_channels: [32, 64, 128]}
