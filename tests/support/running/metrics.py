"""Read a scrape with the Prometheus client's own parser."""

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, response):
        assert response.status_code == 200, response.text
        self.families = list(text_string_to_metric_families(response.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def values(self, name, **labels):
        wanted = f"phaseline_{name}"
        return [each.value for each in self.samples if each.name == wanted and labels.items() <= each.labels.items()]

    def shapes(self):
        """Each of Phaseline's metrics, with the names of its labels."""
        return {
            family.name + ("_total" if family.type == "counter" else ""): {*sample.labels} - {"le"}
            for family in self.families
            for sample in family.samples
            if not family.name.startswith("process_")
        }
