"""Cancel the noise in a recording, given a second microphone that hears only the noise.

The filter learns the path from that microphone to the first. It cannot predict the melody from the
noise, so what is left as its error is the melody. Writes noise_cancelling.png and two WAV files.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import wavfile
from scipy.signal import lfilter

from fastnn import LMSFilter

RATE = 8000
rng = np.random.default_rng(0)

beat = np.arange(RATE // 2) / RATE
notes = [262, 330, 392, 523, 392, 330, 262, 196]
melody = np.concatenate([3000 * np.exp(-6 * beat) * np.sin(2 * np.pi * f * beat) for f in notes])
noise = rng.normal(0, 4000, len(melody))
room = 0.4 * rng.normal(size=24) * np.exp(-np.arange(24) / 8)
recording = (melody + lfilter(room, 1, noise)).astype(np.int16)

lms = LMSFilter(n_taps=32, step_size=0.02)
_, cleaned = lms.process(noise.astype(np.int16), recording)

for name, sound in {"recording": recording, "cleaned": cleaned}.items():
    settled = slice(RATE, None)
    ratio = 10 * np.log10(melody[settled].var() / (sound - melody)[settled].var())
    print(f"{name}: signal-to-noise ratio {ratio:.1f} dB after the first second")
    wavfile.write(f"{name}.wav", RATE, sound.clip(-32768, 32767).astype(np.int16))

figure, ax = plt.subplots(figsize=(7, 2.6), layout="constrained")
seconds = np.arange(len(melody)) / RATE
ax.plot(seconds, recording, color="0.8", linewidth=0.5, label="recording")
ax.plot(seconds, cleaned, linewidth=0.5, label="cleaned")
ax.set(xlabel="seconds", ylabel="amplitude")
ax.legend(loc="upper right", ncols=2)
figure.savefig("noise_cancelling.png")
