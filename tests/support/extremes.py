"""Well-formed requests whose scales are as far apart as the API lets them be."""

import numpy as np

from tests.support.cases import covariance, normal

SCALES = 1e-200, 1e-59, 1e-29, 1e-20, 1e-11, 1e-5, 1e5, 1e11, 1e20, 1e29, 1e58


class Extremes:
    """One random link, and requests for it. `calls` yields a client's method and its arguments."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.antennas, self.shape = int(rng.integers(1, 4)), rng.integers(1, 4, 2).tolist()
        self.elements, self.pilots = self.shape[0] * self.shape[1], int(rng.choice([1, 2, 5, 12]))
        self.hardware = {"antennas": self.antennas, "elements": self.shape}
        self.hardware |= self.one_of({}, {}, {"phase_bits": 1}, {"ris_states": self.array(2)})
        self.hardware |= self.one_of({}, {"phase_drift": True}, {"direct_path": True})
        self.columns = self.elements + ("direct_path" in self.hardware)

    def one_of(self, *options):
        return options[self.rng.integers(len(options))]

    def scale(self):
        return self.one_of(1.0, 1.0, self.one_of(*SCALES))

    def array(self, *shape):
        """Random values, of which some may be zero, equal, or at a scale of their own."""
        values = self.one_of(normal(self.rng, *shape), normal(self.rng, *shape), np.full(shape, 1j))
        odd = (
            self.rng.random(self.one_of(shape, shape[-1:], (shape[0], *[1] * len(shape[1:])))) < 0.4
        )
        return self.scale() * values * np.where(odd, self.one_of(1, 1, 0, 1e-100, 1e-9), 1)

    def covariance(self, size):
        gains = np.abs(self.array(size)) ** 0.5
        return covariance(self.rng, size, self.one_of(1, None)) * np.outer(gains, gains)

    def prior(self):
        size, direct = self.antennas * self.elements, {}
        kernel = self.one_of(
            self.covariance(size),
            {"factor": self.array(size, 2)},
            {
                "kronecker": {
                    "bs": self.covariance(self.antennas),
                    "ris": self.covariance(self.elements),
                }
            },
            {"hops": {"ris_bs": self.covariance(size), "user_ris": self.covariance(self.elements)}},
            {"samples": self.array(3, self.antennas, self.elements)},
            {
                "scenario": {
                    "coupling": {"bs": {"matrix": self.array(self.antennas, self.antennas)}}
                }
            },
        )
        if self.columns > self.elements:
            direct = {"direct_kernel": self.scale()}
            if self.rng.random() < 0.3:
                kernel, direct = self.covariance(self.antennas * self.columns), {}
        return {"kernel": kernel, **direct}

    def noise(self):
        return self.one_of({"noise_variance": self.scale()}, {"snr_db": self.one_of(-200, 10, 200)})

    def frame(self):
        rows, pilots = self.one_of(1, 3), self.pilots
        fields = {
            "combiners": self.array(pilots, self.antennas),
            "received": self.array(rows, pilots),
        }
        if self.hardware.keys() & {"phase_bits", "ris_states"}:
            fields["state_indices"] = self.rng.integers(2, size=(pilots, self.elements))
        else:
            fields["phase_shifts"] = self.array(pilots, self.elements)
        return fields | self.one_of({}, {"pilot_symbols": self.array(rows, pilots)})

    def calls(self, client, link_id):
        """Yield calls, any of which may be refused as bad input and none of which may fail."""
        hardware = self.hardware
        method = self.one_of("armo-joint", "armo", "armo-paper", "ice-filling", "dft")
        design = {"pilots": self.pilots, "method": method}
        yield lambda: client.design(**hardware, **self.prior(), **self.noise(), **design)
        for name in ("mmse", "ls", "omp"):
            model = self.one_of(self.prior() | self.noise(), {}, {"noise_variance": self.scale()})
            fields = hardware | model | self.frame() | {"estimator": name}
            yield lambda fields=fields: client.estimate(**fields)
        yield lambda: client.beamform(self.array(2, self.antennas, self.columns), **hardware)
        settings = self.one_of({}, self.prior()) | self.one_of({}, {"noise_variance": self.scale()})
        learner, link = self.one_of("auto", "auto", "paper"), client.link(link_id)
        yield lambda: client.create_link(link_id, learner=learner, **hardware, **settings)
        for _ in range(6):
            whole = {"channel": self.array(2, self.antennas, self.columns)}
            frame = self.one_of(self.frame(), self.frame(), whole)
            yield lambda frame=frame: link.update(**frame, next_pilots=self.pilots)
        yield lambda: client.estimate(link=link_id, **self.frame())
        yield link.delete
