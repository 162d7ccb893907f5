# ASBM from a Gaussian to the Swiss roll, with the paper's recipe but a latent of 2, not 1.
# It also ran epsilon=0.03 and epsilon=0.3.
method: asbm
preset: none
epsilon: 0.1
nfe: 4
data: {dataset: swiss_roll, scale: none}
net: {width: 256, depth: 3}
schedule: {kind: iterative, first_steps: 200000, rounds: 20, round_steps: 20000}
train: {batch_size: 512, rate: 1e-4, betas: [0.5, 0.9], ema: 0.999}
asbm: {r1: 0.01, r1_interval: 1}
