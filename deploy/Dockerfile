# One image for Airflow, training and `dpops serve`. Build it from the repository's root.
FROM python:3.11-slim-bookworm

# The user who owns the project's folder on the host.
ARG DPOPS_UID=1000
RUN useradd --create-home --non-unique --uid "$DPOPS_UID" dpops \
    && install --directory --owner dpops /ledger /witness /airflow /project

WORKDIR /opt/dpops
COPY pyproject.toml README.md LICENSE constraints/main.txt ./
COPY dpops dpops
COPY components components
RUN pip install --no-cache-dir --constraint main.txt '.[train,airflow,web,postgres]' 'apache-airflow[postgres]'
COPY dags dags
# TFX needs an interpreter of its own, which this image lacks.
RUN rm dags/retraining_tfx.py

ENV AIRFLOW_HOME=/airflow \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/dpops/dags \
    AIRFLOW__CORE__LOAD_EXAMPLES=false
USER dpops
WORKDIR /project
CMD ["dpops", "--help"]
