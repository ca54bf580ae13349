# An image for code cells, with what programs written for E2B's interpreter expect: Python 3.13 and Node.js 20.
#
#     sublet build -t code-interpreter-v1 deploy/data-analysis
#
# Under that name, it is what E2B's SDK for code cells gets by default.
FROM debian:13-slim

RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates curl git jq unzip fonts-dejavu-core nodejs npm \
        python-is-python3 python3-pip python3-venv python3-ipython \
        python3-numpy python3-pandas python3-scipy python3-sklearn python3-statsmodels python3-sympy \
        python3-matplotlib python3-seaborn python3-plotly python3-pil \
        python3-openpyxl python3-xlrd python3-docx python3-bs4 python3-lxml python3-requests python3-pytest \
    && rm -rf /var/lib/apt/lists/*
