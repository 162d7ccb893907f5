# α-DSBM between unit Gaussians in 50 dimensions, from the coupling x1 = -x0 (Table 3).
# For an explicit step size α: train.optimizer=sgd train.later_rate=α
method: dsbm
preset: none
epsilon: 0.25
nfe: 100
data: {dataset: gaussian, dimension: 50, scale: none}
net: {width: 256, depth: 3}
schedule: {coupling: paired, first_steps: 10000, round_steps: 40000, ema_pairs: false}
train: {batch_size: 256, rate: 1e-4, clip: 1, reset_optimizer: true, ema: 0}
dsbm: {precondition: false}
