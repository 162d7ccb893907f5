# Reshaping photographs with a diffusion. The loss is ours, and in neither paper.
# The run adds the sizes that suit its data and device.
recipe: reshape
method: dsbm
nfe: 16
reshape: {features: true}
net: {shared: true}
train:
  minutes: 20
  optimizer: muon
  rate: 3e-3
  critic_rate: 2e-3
  betas: [0.3, 0.99]
  warmup_steps: 20
  cooldown: 0.6
  ema: 0.99
  checkpoint_seconds: 60
