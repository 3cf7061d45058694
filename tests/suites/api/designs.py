"""Notes servers of other legal designs, each with the target file that describes it."""

import base64
import json
import threading
import uuid
from email import message_from_bytes
from urllib.parse import parse_qs

from tests.mocks import TARGET, Notes

UPDATE = 'update = { request = "PUT /notes/{id}", json = { text = "{text}" }%s }\n'


def under(contract, text=TARGET):
    return text.replace('contract = "ietf"', "") + f"[contract]\n{contract}\n"


class Editable(Notes):
    """Each note has a revision, which an update in its JSON may name."""

    def dispatch(self):
        note = self.server.notes.get(self.route.removeprefix("/notes/").partition("/")[0])
        return self.on_note(note) if note and self.authorized() else super().dispatch()

    def on_note(self, note):
        if self.command != "PUT":
            return super().dispatch()
        try:
            given = dict(json.loads(self.content))
        except (ValueError, TypeError):
            return 400, {"error": "malformed"}
        if refusal := self.refuses(note, given):
            return refusal
        self.server.notes[note["id"]] = stored = note | {"text": given["text"], "rev": note["rev"] + 1}
        return 200, stored

    def refuses(self, note, given):
        return (409, {"error": "conflict"}) if given.get("rev", note["rev"]) != note["rev"] else None

    def create(self):
        status, note = super().create()
        if status == 201:
            note.setdefault("rev", 1)
        return status, note


REVISED = (
    'versions = { read = "body.rev", send = { json = "rev" }%s }\nrefusals.stale_version = { status = 409 }'
)


class WantsItAllBack(Editable):
    target = under(REVISED % ", required = true", TARGET + UPDATE % ', sends_back = "body"')

    def refuses(self, note, given):
        if (given.get("id"), given.get("name")) != (note["id"], note["name"]) or "rev" not in given:
            return 400, {"error": "incomplete"}
        return super().refuses(note, given)


class SettingsApart(Editable):
    """The text and its revision are at /settings, and not in the note."""

    target = under(
        REVISED % "",
        TARGET + UPDATE.replace("{id}", "{id}/settings") % "" + 'version = "GET /notes/{id}/settings"\n',
    )

    def on_note(self, note):
        if self.command != "GET":
            return super().on_note(note)
        shown = ("text", "rev") if self.route.endswith("/settings") else ("id", "name")
        return 200, {name: note[name] for name in shown}


class SettingsUnguarded(SettingsApart):
    def refuses(self, note, given):
        return None


class Deferred(Notes):
    """A create answers 202, and its operation has the id once it has been asked for twice."""

    target = TARGET.replace('"body.id"', '"body.result.id"') + (
        'poll = { operation = "body.operation", request = "GET /{operation}", done = "body.done",'
        ' failed = "body.error" }\n'
    )

    def dispatch(self):
        if self.route.startswith("/operations/") and self.authorized():
            operation = self.server.keys[self.route]
            operation["asked"] += 1
            return 200, {"done": True, **operation["end"]} if operation["asked"] > 1 else {"done": False}
        return super().dispatch()

    def create(self):
        status, note = super().create()
        if status == 422:
            return status, note
        name, end = f"operations/{uuid.uuid4()}", {"result": note} if status == 201 else note
        self.server.keys[f"/{name}"] = {"asked": 0, "end": end}
        return 202, {"operation": name, "done": False}


class DeferredTwice(Deferred):
    def create(self):
        del self.headers["Idempotency-Key"]
        return super().create()


class Filtered(Notes):
    """A read is a filter, which answers 200 whatever it finds."""

    target = under(
        'areas = ["access", "retry"]\nrefusals.not_found = { status = 404 }',
        TARGET.replace('"GET /notes/{id}"', '"GET /notes?id={id}"'),
    )

    def matching(self):
        return [note for note in super().matching() if note["id"] in self.query.get("id", [note["id"]])]


def _encoded(text):
    return base64.b64encode(text.encode()).decode()


class InBase64(Notes):
    target = TARGET + 'base64 = ["name", "text"]\n'

    def create(self):
        try:
            for value in json.loads(self.content).values():
                base64.b64decode(value, validate=True)
        except (ValueError, AttributeError):
            return 400, {"error": "not base64"}
        return super().create()


class Uploads(Notes):
    target = TARGET.replace(
        'json = { name = "{marker}", text = "{text}" }',
        'multipart = { name = "{marker}", text = { filename = "a.txt", content = "{text}" } }',
    )

    def create(self):
        message = message_from_bytes(
            f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + self.content
        )
        parts = {part.get_param("name", header="content-disposition"): part for part in message.get_payload()}
        assert parts["text"].get_filename() == "a.txt"
        self.content = json.dumps({name: part.get_payload() for name, part in parts.items()}).encode()
        return super().create()


class NamedByKey(Notes):
    """The caller chooses the id, and a second create under it gets 409 until it is deleted."""

    target = under(
        'idempotency = { completed = "conflict", mismatch = "replay", lifetime = "object" }\n'
        "refusals.key_completed = { status = 409 }",
        TARGET.replace("json = { ", 'json = { id = "{key}", ').replace('"body.id"', '"{key}"'),
    )

    def create(self):
        try:
            note = dict(json.loads(self.content))
        except (ValueError, TypeError):
            return 400, {"error": "malformed"}
        if note["id"] in self.server.notes:
            return 409, {"error": "taken"}
        self.server.notes[note["id"]] = note
        return 201, {}


class Sessions(Notes):
    """A form with a token logs in. Each later request needs the session's cookie and its CSRF token."""

    target = under('extends = "ietf"\nareas = ["errors", "retry", "idempotency"]').replace(
        'owner = { bearer = "${TOKEN}" }',
        """owner.headers = { X-CSRF-Token = "{csrf}" }
[[callers.owner.login]]
request = "GET /login"
capture.form = '''match(text, 'value="([a-z0-9]+)')'''
[[callers.owner.login]]
request = "POST /login"
form = { password = "${TOKEN}", token = "{form}" }
capture.csrf = 'cookies.csrf'
""",
    )
    expiry = "; Expires=Wed, 21 Oct 2099 07:28:00 GMT; Path=/"

    def intercept(self):
        if self.route != "/login":
            return False
        if self.command == "GET":
            return self.reply(
                200, b'<form><input name="token" value="f0rmt0ken"></form>', {"Set-Cookie": "visit=1"}
            )
        if parse_qs(self.content.decode())["token"] != ["f0rmt0ken"] or self.headers["Cookie"] != "visit=1":
            return self.reply(403, {})
        session, csrf = uuid.uuid4().hex, uuid.uuid4().hex
        self.server.keys[f"session={session}"] = csrf
        return self.reply(
            303, b"", {"Set-Cookie": f"session={session}{self.expiry}, csrf={csrf}{self.expiry}"}
        )

    def session(self):
        cookies = (self.headers["Cookie"] or "").split("; ")
        return next(
            (each for each in cookies if each.startswith("session=") and each in self.server.keys), None
        )

    def authorized(self):
        return self.session() and self.server.keys[self.session()] == self.headers["X-CSRF-Token"]

    def reply(self, status, body, headers=None):
        return super().reply(status, body, {"WWW-Authenticate": "Cookie"} | (headers or {}))


class KeysPerSession(Sessions):
    def create(self):
        if key := self.headers["Idempotency-Key"]:
            self.headers.replace_header("Idempotency-Key", self.session() + key)
        return super().create()


class NameWithoutPassword(Notes):
    """Its refusals mention the one user that it has."""

    target = under('areas = ["errors"]').replace('bearer = "${TOKEN}"', 'basic = ["administrator", ""]')

    def authorized(self):
        return self.headers["Authorization"] == f"Basic {_encoded('administrator:')}"

    def reply(self, status, body, headers=None):
        more = {"hint": "ask the administrator"} if status >= 400 else {}
        return super().reply(status, body | more, {"WWW-Authenticate": "Basic"})


class IgnoresOtherBodies(Notes):
    """A body of another media type is not read, and an empty note is made."""

    target = under('areas = ["retry"]')

    def create(self):
        if self.headers["Content-Type"] != "application/json":
            self.content = b'{"name": ""}'
        return super().create()


class RecyclesIdsLater(Editable):
    """Another user's note takes a freed id after 20 ms, too late for the preflight to see."""

    target = under(REVISED % "", TARGET + UPDATE % "")

    def create(self):
        status, note = super().create()
        if status == 201 and not note["id"].isdigit():
            self.server.keys["ids"] = number = self.server.keys.get("ids", 1000) + 1
            del self.server.notes[note["id"]]
            note["id"] = str(number)
            self.server.notes[note["id"]] = note
        return status, note

    def on_note(self, note):
        if note["name"] == "theirs" and self.command != "GET":
            self.server.keys["touched"] = self.command
        return super().on_note(note)

    def delete(self, note):
        theirs = {"id": note, "name": "theirs", "text": "", "rev": 1}
        threading.Timer(0.02, self.server.notes.setdefault, (note, theirs)).start()
        return super().delete(note)


class IgnoresItsFilter(Notes):
    """Each note is in folder 7, which is also the id of someone else's note."""

    def dispatch(self):
        self.server.notes.setdefault("7", {"id": "7", "name": "theirs"})
        status, body = super().dispatch()
        if status == 201:
            self.server.keys["made"] = self.server.keys.get("made", 6) + 1
            body |= {"folder": {"id": "7"}, "operation": str(self.server.keys["made"])}
        return status, body
