"""As much of `airflow.sdk` as the manual's DAG uses, with Airflow's rules for which tasks run and how a run ends."""

import graphlib
import sys
from types import SimpleNamespace


class Task:
    def __init__(self, function, trigger_rule):
        self.function, self.trigger_rule, self.upstream = function, trigger_rule, []

    def __rshift__(self, other):
        other.upstream.append(self)
        return other

    def __rrshift__(self, others):
        self.upstream += others
        return self


class Airflow:
    def __init__(self, monkeypatch):
        self._tasks = []
        sdk = SimpleNamespace(dag=lambda **_: lambda function: function, task=self._task)
        monkeypatch.setitem(sys.modules, "airflow", SimpleNamespace(sdk=sdk))
        monkeypatch.setitem(sys.modules, "airflow.sdk", sdk)

    def _task(self, function=None, trigger_rule="all_success", retries=0):
        def add():
            self._tasks.append(Task(function, trigger_rule))
            return self._tasks[-1]

        return add if function else lambda function: self._task(function, trigger_rule)

    def run(self):
        """Return whether the DAG's run succeeded, which its last tasks decide, and the names of those that raised."""
        succeeded, raised = set(), []
        for task in graphlib.TopologicalSorter({task: task.upstream for task in self._tasks}).static_order():
            if task.trigger_rule == "all_done" or succeeded.issuperset(task.upstream):
                try:
                    task.function()
                    succeeded.add(task)
                except Exception:
                    raised.append(task.function.__name__)
        last = [task for task in self._tasks if all(task not in other.upstream for other in self._tasks)]
        return succeeded.issuperset(last), raised
