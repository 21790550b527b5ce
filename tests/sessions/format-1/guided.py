from hairpin.scenarios import Generator


class Guided(Generator):
    def ask(self, n):
        outcomes = self.rehearse([self.space.random_scenario(self.rng) for _ in range(3)])
        outcomes = sorted(outcomes, key=lambda outcome: outcome.measures.get("min_distance_m", 1e9))
        return [outcome.scenario for outcome in outcomes[:n]]
