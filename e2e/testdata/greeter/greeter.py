"""A small web server, with a bug for the test to mend."""

import http.server


def greeting(name):
    return "Goodbye, " + name


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(greeting(self.path[1:]).encode())


if __name__ == "__main__":
    server = http.server.HTTPServer(("127.0.0.1", 8080), Handler)
    print("listening")
    server.serve_forever()
