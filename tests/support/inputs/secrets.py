"""Simulated secrets in the ways that people and programs write them. None is real, and tokens are put together here."""

import base64
import json
import string
from random import Random

_ALPHANUMERIC = string.ascii_letters + string.digits


def generated(length, alphabet=_ALPHANUMERIC, seed=0):
    return "".join(Random(f"{length} {seed}").choices(alphabet, k=length))


def _encoded(text):
    return base64.b64encode(text.encode()).decode()


def _lines(text):
    return [line.strip().replace("⏎", "\n") for line in text.strip().splitlines()]


HEX = generated(40, "0123456789abcdef")
KEYS = [generated(32), HEX, _encoded(generated(31)), "0d9f6c1e-52b7-4a83-9e41-7c2f8b6a5d30"]
CHOSEN = ["hunter2", "s3cr3t-Pa55", "Tr0ub4dor&3", "p@ss/w0rd!", "Zx9$kq#7"]
WORDS = ["swordfish", "CorrectHorse", "correct-horse-battery", "84629173", "größe密码123"]

# In each, § stands for the secret and ⏎ for a line break. Masking must change nothing but the secret.
FOR_ANY_SECRET = _lines(r"""
    DB_PASSWORD=§
    DB_PASSWORD2=§ ./run
    DB_PASSWORD_2=§
    DB_PASSWORD_PROD=§
    DB_PASSWORD_REPORTING=§
    export PGPASSWORD='§'; psql
    MYSQL_PWD=§ mysql
    SMTP_PASS=§
    ROOTPASS=§
    STRIPE_KEY=§
    ENCRYPTION_KEY=§
    SIGNKEY=§
    KEY=§
    API_KEY_1=§
    SECRET_KEY_BASE=§
    AWS_SECRET_ACCESS_KEY=§ run
    GITHUB_PAT=§
    REDIS_AUTH=§
    DB_CREDS=§
    PASSWORD_SALT=§
    TOKEN3=§
    TOKEN_FOR_CI=§
    stripeKey=§
    DBPW=§
    /password:§
    args:⏎- --password⏎- §⏎- --port
    run --password \⏎  §
    wrong password: § for bob
    ERROR password: § retrying now
    docker run -e DB_PASSWORD=§ -e MODE=fast app
    docker run -e "DB_PASSWORD=§" app
    --env=API_TOKEN=§
    helm install --set db.password=§,db.user=app chart
    java -Djavax.net.ssl.keyStorePassword=§ -jar app.jar
    spring.datasource.password = §
    password  =  §
    aws_secret_access_key = §
    passWord=§
    set "DB_PASSWORD=§"
    $env:DB_PASSWORD = "§"
    password := "§"
    :password => "§"
    ENV DB_PASSWORD §
    --password § --port 80
    --password=§ -v
    --password2 §
    -password '§' -v
    -pw § --api-key § --accessToken §
    --dbPass §
    --client-secret "§"
    keytool -storepass § -list
    retrying...--db.password §
    ['run', '--password', '§']
    ["--token","§"]
    ["env", "API_KEY=§", "run"]
    [--password § --port 80]
    {"user": "a", "password": "§"}
    {"apiKey":"§","n":1}
    {'secret': '§'}
    {'password': b'§'}
    {"password": ["§"]}
    {"password": {"value": "§"}}
    {\"password\": \"§\"}
    {\\\"client_secret\\\":\\\"§\\\"}
    {&quot;password&quot;:&quot;§&quot;}
    config["password"] = "§"
    connect(user='a', password='§')
    connect(user=a, password=§)
    client.setPassword("§")
    [('password', '§')]
    Config { user: "a", password: Some("§") }
    map[password:§ user:a]
    {User:a Password:§ Port:5432}
    level=error password=§ user=a
    password: §
    db:⏎  password: §⏎  port: 5432
    db:⏎  password: "§"
    db:⏎  password: |⏎    §⏎  port: 5432
    api_key: §
    X-Api-Key: §
    PRIVATE-TOKEN: §
    curl -H 'X-Auth-Token: §' http://example.org
    Authorization: Bearer §
    authorization: token §
    Proxy-Authorization: Basic §
    map[Authorization:[Bearer §]]
    {'Authorization': '§'}
    connecting with password: §
    login failed with password: § for user bob
    user: bob password: § port: 5432
    DB_PASSWORD:  §
    <password>§</password>
    <wsse:Password>§</wsse:Password>
    <add key="ApiKey" value="§"/>
    <name>fs.s3a.secret.key</name><value>§</value>
    Server=db;User Id=sa;Password=§;Encrypt=true
    Driver=x;Uid=sa;Pwd=§;
    AccountName=a;AccountKey=§;EndpointSuffix=example.org
    host=db password=§ dbname=app
    PlainLoginModule required username="a" password="§";
    CREATE USER a WITH PASSWORD '§'
    CREATE USER a IDENTIFIED BY '§'
    machine example.org login bob password §
    {"name":"DB_PASSWORD","value":"§"}
    [{"name": "MODE", "value": "fast"}, {"name": "API_KEY", "value": "§"}]
    {"value":"§","name":"DB_PASSWORD"}
    {\"name\":\"DB_PASSWORD\",\"value\":\"§\"}
    {'name': 'DB_PASSWORD',⏎ 'value': '§',⏎ 'value_from': None}
    {"name":"DB_PASSWORD","type":"PLAINTEXT","value":"§"}
    env:⏎- name: DB_PASSWORD⏎  value: §⏎- name: MODE⏎  value: fast
    env:\n- name: DB_PASSWORD\n  value: §\n- name: MODE
    - value: §⏎  name: API_TOKEN
    EnvVar{Name:DB_PASSWORD,Value:§,ValueFrom:nil,}
    core.EnvVar{Name:"DB_PASSWORD", Value:"§", ValueFrom:(*core.EnvVarSource)(nil)}
    Env:[{Name:DB_PASSWORD Value:§ ValueFrom:nil}]
    Env:[{DB_PASSWORD § nil}]
    map[name:DB_PASSWORD value:§]
    V1EnvVar(name='DB_PASSWORD', value='§')
    ParameterKey=DBPassword,ParameterValue=§
    rtsp://user:§@camera/stream
    -stream rtsp://admin:§@10.0.0.2:554/a -n 3
    redis://:§@cache:6379/0
    rtsp://me@example.org:§@cam/s
    dial "postgres://app:§@db.example.org/app?sslmode=off": refused
    {"url":"amqp://app:§@mq","owner":"me@example.org"}
    {"url":"https:\/\/app:§@example.org\/a"}
    https://x-access-token:§@example.org/repo.git
    amqp://a:§@one.example.org,amqp://b:§@two.example.org
    admin:§@camera
    cannot reach (admin:§@camera)
    hosts=[admin:§@camera.local,root:§@10.0.0.2]
    --camera admin:§@10.0.0.2
    me@example.org:§@smtp.example.org
    app:§@tcp(db:3306)/app
    jdbc:oracle:thin:scott/§@db:1521:orcl
    curl -u admin:§ http://camera
    curl -uadmin:§ http://camera
    curl -su admin:§ http://camera
    curl --user 'admin:§' http://camera
    ['curl', '-u', 'admin:§']
    docker run curlimages/curl -u admin:§ http://camera
    mysql -u root -p§ app
    sshpass -p § ssh host
    docker login -u bob -p § registry.example.org
    tool -u bob -p §
    redis-cli -h cache -a § ping
    mosquitto_pub -t a -P §
    smbclient //host/share -U bob%§
    htpasswd -b users bob §
    echo § | docker login --password-stdin
    lftp -u bob,§ ftp.example.org
    nmcli dev wifi connect lab password §
    net use Z: /user:bob §
    rabbitmqctl add_user bob §
    ConvertTo-SecureString '§' -AsPlainText
    <entry key="db.password">§</entry>
    - name: DB_PASSWORD # of the app⏎  value: §
    Password....: §
    ACCESS_CODE=§
    SNMP_COMMUNITY=§
    the secret is "§"
""")
# Where a plain word could as well be prose.
FOR_NO_WORD = _lines(r"""
    the password is §
    wrong password § for bob
    failed to check password: §
    invalid token: §
    requirepass §
    token_for_ci=§
    --key §
    password:⏎  §
    Authorization: SSWS §
    API key: §
    AUTH §
    bindpw §
    password -> §
    name DB_PASSWORD value §
    new password for bob: §
    recovery_code=§
""")
FOR_KEYS = _lines(r"""
    http://camera/snap?user=a&pwd=§&size=2
    Get "https://example.org/v1?key=§": timeout
    https://example.org/b?sv=2020&sig=§
    https://example.org/o?X-Amz-Signature=§&X-Amz-Expires=60
    https://example.org/cb#access_token=§&state=1
    next=%2Fcb%3Faccess_token%3D§
    grant_type=client_credentials&client_secret=§&scope=a
    sent Bearer § to the server
    //registry.example.org/:_authToken=§
    JSESSIONID=§; Path=/
    {"auths":{"example.org":{"auth":"§"}}}
    client-key-data: §
""")
FOR_RANDOM_KEYS = _lines(r"""
    key=§
    using token § for the upload
    aws configure set aws_secret_access_key §
    session=§
    PRIMARY_KEY=§
    https://§@example.org/repo
    curl -u §: https://example.org
    https://example.org/run?code=§&n=1
    Incorrect API key provided: §. Check it
    token for ci: §
    client_assertion=§
""")

JWT = ".".join(_encoded(part).rstrip("=") for part in ('{"alg":"HS256"}', '{"sub":"simulated"}', generated(30)))
_PREFIXES = (
    "ghp_ gho_ ghs_ github_pat_ glpat- xoxb-1234567890- sk_live_ sk- sk-proj- sk-ant-api03- AIza ya29. npm_ pypi-"
)
_PREFIXES += " hf_ hvs. dckr_pat_ dop_v1_ shpat_ SG. glsa_ whsec_ tskey-auth- sha256~ AGE-SECRET-KEY-1 ATATT3"
TOKENS = [
    *(prefix + generated(36, seed=prefix) for prefix in _PREFIXES.split()),
    "AKIA" + generated(16, string.ascii_uppercase + "234567"),
    "dapi" + HEX[:32],
    "123456789:AA" + generated(33),
    "abc8Q~" + generated(34),
    "$2b$12$" + generated(53),
    JWT,
]
FOR_TOKENS = ["§", "push failed for §.", 'got "§" back', "a=§&b=1", r"line\n§", "https://example.org/§ refused"]

_BODY = [_encoded(generated(48, seed=line)) for line in range(4)] + [_encoded("ending!")]


def _armour(edge, label):
    return f"-----{edge} {label}-----"


def _private_keys():
    for label in ("PRIVATE KEY", "RSA PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"):
        begin, end = _armour("BEGIN", label), _armour("END", label)
        for line_break in ("\n", "\r\n", r"\n", " ", "\n    "):
            body = line_break.join(_BODY)
            yield f"bad key {begin}{line_break}{body}{line_break}{end} at start", f"bad key {begin}***{end} at start"
            yield f"{begin}{line_break}{body}", f"{begin}{line_break}***"
            yield f"{body}{line_break}{end}", f"***{line_break}{end}"
    begin_in_url, end_in_url = begin.replace(" ", "%20"), end.replace(" ", "%20")
    yield f"{begin_in_url}%0A{_BODY[0]}%0A{end_in_url}", f"{begin_in_url}***{end_in_url}"
    yield _encoded(f"{begin}\n{body}"), "***"


def cases():
    """Each text, and what masking must make of it."""
    for forms, secrets in (
        (FOR_ANY_SECRET, KEYS + CHOSEN + WORDS),
        (FOR_NO_WORD, KEYS[:3] + CHOSEN),
        (FOR_KEYS, KEYS),
        (FOR_RANDOM_KEYS, KEYS[:2]),
        (FOR_TOKENS, TOKENS),
    ):
        yield from ((form.replace("§", each), form.replace("§", "***")) for form in forms for each in secrets)
    yield from _private_keys()
    yield from {
        "Cookie: theme=dark; sid=a81f; x=1 was sent": "Cookie: *** was sent",
        "Set-Cookie: id=a81f; Path=/; HttpOnly": "Set-Cookie: ***; Path=/; HttpOnly",
        "cookies={'id': 'a81f'} sent": "cookies=*** sent",
        "HTTPBasicAuth('bob', 'hunter2')": "HTTPBasicAuth('***', '***')",
        "\x1b[1mpassword\x1b[0m=hunter2": "\x1b[1mpassword\x1b[0m=***",
        "- name: API_KEY\n  value: two words\n- name: A": "- name: API_KEY\n  value: ***\n- name: A",
        '{"cookie": "a=1; b=2"}': '{"cookie": "***"}',
        "curl -b 'id=a81f' http://example.org": "curl -b '***' http://example.org",
        "curl --cookie id=a81f http://example.org": "curl --cookie *** http://example.org",
        f"sent Basic {_encoded('bob:hunter2')}": "sent Basic ***",
        'Authorization: Digest username="bob", response="a81f" refused': "Authorization: Digest *** refused",
        "password: correct horse battery staple\nport: 1": "password: ***\nport: 1",
        "Server=db;Password=two words;Port=1": "Server=db;Password=***;Port=1",
        "Server=db;Pwd={a;b c};Port=1": "Server=db;Pwd=***;Port=1",
        '--db_passwd="two \\" words" -v': '--db_passwd="***" -v',
        'password="cut off in the midd': 'password="***',
        "--password value -v": "--password *** -v",
        "JWT_SECRET=password": "JWT_SECRET=***",
        "PASSWORD\uff1ahunter2": "PASSWORD\uff1a***",
        "using secret: letmein to sign": "using secret: *** to sign",
        "postgres://app:1234/abcd@db/app": "postgres://app:***@db/app",
        "Set-Cookie: a=1; Path=/, b=a81f; Path=/": "Set-Cookie: ***; Path=/",
        "--PASSWORD -dash -v": "--PASSWORD *** -v",
        f"password={'a1' * 5000} next": "password=*** next",
        f"https://a:{'b' * 5000}@example.org": "https://a:***@example.org",
        f"https://{HEX}:x-oauth-basic@example.org": "https://***@example.org",
        "https://ghp0123@example.org/repo": "https://***@example.org/repo",
        f"https://hooks.slack.com/services/T0/B0/{generated(24)}": "https://hooks.slack.com/services/***",
        json.dumps({"kind": "Secret", "data": {"a": "Yg=="}}): '{"kind": "Secret", "data": {***}}',
        "kind: Secret\nstringData:\n  a: b\n  c: d\ntype: Opaque": "kind: Secret\nstringData:\n  ***\ntype: Opaque",
    }.items()
