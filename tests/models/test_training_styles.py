"""Four ways to train that each lean on another part of the API, for ten steps beside PyTorch."""

import numpy as np
import pytest
from models.following import MODES, assert_follows_pytorch, descend, normal


def gan(fw):
    """A Wasserstein GAN, whose gradient penalty differentiates convolutions and norms twice."""
    nn = fw.nn
    generator = nn.Sequential(
        nn.Linear(6, 32),
        nn.Unflatten(1, (8, 2, 2)),
        nn.ConvTranspose2d(8, 4, 4, 2, 1, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(True),
        nn.Upsample(scale_factor=2),
        nn.Conv2d(4, 1, 3, padding=1, padding_mode="reflect"),
        nn.Tanh(),
    )
    critic = nn.Sequential(
        nn.utils.spectral_norm(nn.Conv2d(1, 4, 4, 2, 1)),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(4, 8, 3, padding=1, bias=False),
        nn.InstanceNorm2d(8, affine=True),
        nn.SiLU(),
        nn.Flatten(),
        nn.Linear(128, 1, bias=False),
    )
    for_generator, for_critic = (
        fw.optim.Adam(each.parameters(), 3e-3, (0.5, 0.9)) for each in (generator, critic)
    )

    def step(real, codes, shares):
        fake = generator(codes)
        between = (shares * real + (1 - shares) * fake.detach()).requires_grad_()
        (slopes,) = fw.autograd.grad(critic(between).sum(), between, create_graph=True)
        penalty = (slopes.flatten(1).norm(dim=1) - 1).pow(2).mean()
        gap = critic(fake.detach()).mean() - critic(real).mean()
        return descend(for_critic, gap + penalty), descend(for_generator, -critic(fake).mean())

    def draw(rng):
        return np.tanh(normal(rng, 8, 1, 8, 8)), normal(rng, 8, 6), rng.random((8, 1, 1, 1), "f")

    return nn.ModuleList([generator, critic]), step, draw


def vae(fw):
    """A variational autoencoder, with the reparametrisation trick."""
    nn, F = fw.nn, fw.nn.functional
    encoder = nn.Sequential(nn.Linear(20, 16), nn.LayerNorm(16), nn.ELU(), nn.Linear(16, 6))
    decoder = nn.Sequential(nn.Linear(3, 16), nn.Softplus(), nn.Linear(16, 20), nn.Sigmoid())
    model = nn.ModuleList([encoder, decoder])
    optimizer = fw.optim.AdamW(model.parameters(), 1e-2)

    def step(x, noise):
        mean, log_var = encoder(x).chunk(2, dim=1)
        decoded = decoder(mean + noise * (0.5 * log_var).exp())
        divergence = -0.5 * (1 + log_var - mean.pow(2) - log_var.exp()).sum()
        loss = F.binary_cross_entropy(decoded, x, reduction="sum") + divergence
        return [descend(optimizer, loss / len(x))]

    return model, step, lambda rng: (rng.random((12, 20), "f") ** 3, normal(rng, 12, 3))


def seq2seq(fw):
    """Reverses padded sequences with a packed two-way encoder and additive attention."""
    nn, F, rnn = fw.nn, fw.nn.functional, fw.nn.utils.rnn
    vocab, width, longest = 9, 8, 4

    class Translator(nn.Module):
        def __init__(self):
            super().__init__()
            self.token = nn.Embedding(vocab, width, padding_idx=0)
            self.encoder = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)
            self.decoder = nn.LSTMCell(2 * width, width)
            self.query, self.score = nn.Linear(width, width), nn.Linear(width, 1, bias=False)
            self.head = nn.Linear(width, vocab)

        def forward(self, source, lengths, target):
            packed = rnn.pack_padded_sequence(self.token(source), lengths, True, False)
            encoded, last = self.encoder(packed)
            memory, _ = rnn.pad_packed_sequence(encoded, True, total_length=longest)
            hidden = fw.cat(last.unbind(), 1)
            state, outputs = (hidden, fw.zeros_like(hidden)), []
            for previous in self.token(F.pad(target, (1, -1))).unbind(1):
                scores = self.score((self.query(state[0]).unsqueeze(1) + memory).tanh()).squeeze(2)
                weights = F.softmax(scores.masked_fill(source == 0, -fw.inf), dim=1)
                context = fw.bmm(weights.unsqueeze(1), memory).squeeze(1)
                state = self.decoder(fw.cat((previous, context), 1), state)
                outputs.append(F.log_softmax(self.head(state[0]), dim=1))
            return fw.stack(outputs, 2)

    model = Translator()
    optimizer = fw.optim.RMSprop(model.parameters(), 5e-3)

    def step(source, lengths, target):
        optimizer.zero_grad()
        loss = F.nll_loss(model(source, lengths, target), target, ignore_index=0)
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.2)
        optimizer.step()
        return loss.detach(), norm

    def draw(rng):
        lengths = rng.permutation([4, 4, 3, 2, 1])
        rows = [rng.integers(1, vocab, length) for length in lengths]
        source, target = (
            np.stack([np.pad(row[::way], (0, longest - len(row))) for row in rows])
            for way in (1, -1)
        )
        return source, lengths, target

    return model, step, draw


def policy_gradient(fw):
    """An actor and a critic, on episodes whose returns are summed step by step."""
    nn, F = fw.nn, fw.nn.functional
    body = nn.Sequential(nn.Linear(4, 16), nn.Tanh())
    actor, critic = nn.Linear(16, 3), nn.Linear(16, 1)
    model = nn.ModuleList([body, actor, critic])
    optimizer = fw.optim.Adam(model.parameters(), 2e-2)

    def step(states, actions, rewards):
        returns, ahead = fw.zeros_like(rewards), 0.0
        for time in reversed(range(len(rewards))):
            returns[time] = ahead = rewards[time] + 0.9 * ahead
        returns = (returns - returns.mean()) / (returns.std() + 1e-6)
        features = body(states)
        policy = fw.distributions.Categorical(logits=actor(features))
        values = critic(features).squeeze(-1)
        gain = (policy.log_prob(actions) * (returns - values.detach())).mean()
        loss = F.smooth_l1_loss(values, returns) - gain - 0.01 * policy.entropy().mean()
        return [descend(optimizer, loss)]

    def draw(rng):
        states, actions = normal(rng, 6, 5, 4), rng.integers(0, 3, (6, 5))
        return states, actions, (states[..., :3].argmax(-1) == actions).astype("f")

    return model, step, draw


@MODES
@pytest.mark.parametrize("build", [gan, vae, seq2seq, policy_gradient])
def test_losses_follow_pytorch(build, mode):
    assert_follows_pytorch(build, 10, mode)
