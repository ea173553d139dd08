"""Stands in for Flower: each site is a thread, and a secure sum is a plain one."""

import queue
import threading
from contextlib import contextmanager

from dpops import extras
from dpops.cycle.sites import link, tasks
from dpops.cycle.sites.messages import REPLIES, REQUESTS, Reply
from dpops.cycle.sites.site import Site
from dpops.learners.boosted import learner
from dpops.project.project import Project


class Killed(BaseException):
    pass


class Node:
    """A running site, with its uplink and its log. `before` may act on each request first."""

    def __init__(self, clinic):
        self.requests, self.answers, self._pending = queue.Queue(), queue.Queue(), None
        self.lines, self.before, self.alive = [], lambda request: None, True
        self._site = Site(lambda: Project.load(clinic.file), self, self)
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()

    def _serve(self):
        try:
            while True:
                self._site.answer_next()
        except Killed:
            pass
        finally:
            self.alive = False
            self.answers.put(None)

    def receive(self):
        if self._pending is None:
            if isinstance(sent := self.requests.get(), BaseException):
                raise sent
            request = REQUESTS.validate_json(sent)
            self.before(request)
            self._pending = request
        return self._pending

    def reply(self, reply):
        self.contribute(REPLIES.validate_json(reply.model_dump_json()))

    def contribute(self, integers):
        assert self._pending
        self._pending = None
        self.answers.put(integers)

    def event(self, text):
        self.lines.append(text)

    fault = event

    def result(self, project, result):
        self.lines.append(" ".join([result.outcome, *result.reasons]))


class MemoryLink:
    """`after_sum` sees each request, the sum and the sites in it, before the coordinator does.

    To save time, boosting has 36 sums, and each mechanism is one instalment unless `in_tenths`.
    """

    def __init__(self, hospitals, patch, in_tenths=False):
        patch.setattr(learner, "_SUMS_FOR_TREES", 12)
        if not in_tenths:
            patch.setattr(tasks, "INSTALMENT", 1)
        self._hospitals, self.nodes, self.after_sum = hospitals, {}, lambda *seen: None
        patch.setattr(link, "open_link", self._opened)
        patch.setitem(extras._MODULES, "sites", ())
        for name in hospitals.sites:
            self.start(name)

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        for name in self.nodes:
            self.stop(name)

    def start(self, name):
        self.nodes[name] = Node(self._hospitals.sites[name])

    def stop(self, name):
        self.nodes[name].requests.put(Killed())
        self.nodes[name].thread.join()

    def kill_at(self, name, position):
        """Have a site die when it is asked for this sum of any stage."""

        def before(request):
            if request.kind == "sum" and request.position == position:
                raise Killed

        self.nodes[name].before = before

    @contextmanager
    def _opened(self, project):
        self._needed = project.settings.sites.needed
        try:
            yield self
        finally:
            for node in self.nodes.values():
                node.requests.put(link.CoordinatorLost(""))

    def wait_for(self, sites):
        return [name for name in sites if self.nodes[name].alive]

    def _exchange(self, requests):
        present = self.wait_for(requests)
        for name in present:
            self.nodes[name].requests.put(requests[name].model_dump_json())
        answers = {name: self.nodes[name].answers.get(timeout=300) for name in present}
        return {name: answer for name, answer in answers.items() if answer is not None}

    ask = _exchange

    def secure_sum(self, sites, request):
        answers = self._exchange(dict.fromkeys(sites, request))
        parts = {name: part for name, part in answers.items() if not isinstance(part, Reply)}
        if len(parts) < self._needed:
            return None, list(parts)
        self.after_sum(request, total := sum(parts.values()), list(parts))
        return total, list(parts)
