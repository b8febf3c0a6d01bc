"""The web console: server-rendered pages over the same use cases as the API.

To add a page:

- Write a route whose first argument is its role, as in `visit: Viewer`. For a form, that also checks the CSRF token.
- Add its router to `ROUTERS` in app.py. A refusal is shown in the form that was sent.
- For a tab of an incident, add it to `TABS` in pages/incidents.py, extend incident.html and fill `panel`. For any other
  page, return `visit.page(...)`, extend base.html and fill `title` and `content`. macros.html has forms and tables.
- Pages refresh themselves. Give an `id` to whatever may come and go, and `data-decision` to a block of buttons, so that
  none moves under a click. Set `live` to false for a page that must not refresh.
- Add it to `every_page` in the tests' scenes.py, which checks it with hostile text on a phone.
"""
