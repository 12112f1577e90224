"""One server keeps to its own /v1/openapi.json."""

import openapi_case
from server_support import Server


class OneServer(openapi_case.OpenApi):
    @classmethod
    def make_server(cls):
        return cls.enterClassContext(Server())
