classdef Client
  %CLIENT  Pilot design and channel estimation through a rispilot service.
  %
  %   client = rispilot.Client(url, 'kernel_order', order, 'element_order', order)
  %
  %   Both orders must be named, since a wrong one costs several dB and raises no error.
  %     kernel_order   'column': K = E[h h'] for h = H(:). 'row': h = reshape(H.', [], 1).
  %     element_order  'column': elements are numbered down each column of the surface, as
  %                    in surface(:). 'row': along each row.
  %   Also optional: 'api_key', and 'timeout' in seconds (300).
  %
  %   A channel H is M x N, and several are M x N x F. Received pilots are Q x 1, or Q x F:
  %     received(q) = conj(design.combiners(q, :)) * H * design.phase_shifts(q, :).' + noise
  %   With 'rf_chains' R above 1, they are Q x R, or Q x R x F, and combiners are Q x R x M.
  %   With 'frequencies', an axis over the S subcarriers comes before F: Q x S x F, M x N x S x F.
  %   Further name-value pairs are the API's fields; pilot_indices counts from 1.

  properties (SetAccess = private)
    url
    kernel_order
    element_order
  end

  properties (Access = private)
    connection
  end

  methods
    function self = Client(url, varargin)
      given = rispilot.internal.pairs(varargin);
      options = struct('kernel_order', '', 'element_order', '', 'api_key', '', 'timeout', 300);
      for name = fieldnames(given).'
        if ~isfield(options, name{1})
          error('rispilot:input', 'Client has no option %s.', name{1});
        end
        options.(name{1}) = given.(name{1});
      end
      for name = {'kernel_order', 'element_order'}
        if ~any(strcmp(options.(name{1}), {'row', 'column'}))
          error('rispilot:input', ...
                'Name %s as ''row'' or ''column''; see help rispilot.Client.', name{1});
        end
        self.(name{1}) = options.(name{1});
      end
      self.url = regexprep(char(url), '/+$', '');
      self.connection = struct('url', self.url, 'api_key', options.api_key, ...
                               'timeout', options.timeout);
    end

    function design = design(self, source, varargin)
      %DESIGN  Pilots for a kernel (a matrix, or a struct such as struct('factor', A)) or a link.
      %   A cell array of either gives one schedule for them all; design.users(u) is user u's.
      fields = rispilot.internal.pairs(varargin);
      is_link = @(given) isstruct(given) && isfield(given, 'link');
      if is_link(source)
        [fields.link, geometry] = deal(source.link, source);
      elseif iscell(source) && ~isempty(source) && all(cellfun(is_link, source))
        fields.links = cellfun(@(link) link.link, source, 'UniformOutput', false);
        geometry = source{1};
      elseif iscell(source)
        fields.kernels = source;
        geometry = fields;
      else
        fields.kernel = source;
        geometry = fields;
      end
      design = self.post('/design', fields, geometry);
    end

    function estimate = estimate(self, design, received, varargin)
      %ESTIMATE  The channel. With design = [], give the patterns, geometry and kernel as pairs.
      %   For power alone: estimate(design, [], 'power_db', rssi), and update likewise.
      fields = rispilot.internal.pairs(varargin);
      fields.received = received;
      [fields, geometry] = rispilot.internal.refer(fields, design);
      estimate = self.post('/estimate', fields, geometry);
    end

    function beam = beamform(self, channel, source, varargin)
      %BEAMFORM  The beam with the most power, on the hardware of a design, a link or the pairs.
      %   beamform([], link) is for the channel that the link expects next, or at 'time'.
      fields = rispilot.internal.pairs(varargin);
      fields.channel = channel;
      [fields, geometry] = rispilot.internal.refer(fields, source);
      beam = self.post('/beamform', fields, geometry);
    end

    function channels = scenario_channels(self, varargin)
      %SCENARIO_CHANNELS  Draw M x N x 'frames' channels: independent, or 'travel' wavelengths apart.
      fields = rispilot.internal.pairs(varargin);
      reply = self.post('/scenario/channels', fields, fields);
      channels = reply.channels;
    end

    function link = create_link(self, id, varargin)
      %CREATE_LINK  Make a link, or take up one that has the same settings.
      fields = rispilot.internal.pairs(varargin);
      link = self.call('PUT', self.path(id), fields, fields);
    end

    function link = link(self, id)
      %LINK  The settings and frame count of a link that exists.
      link = self.call('GET', self.path(id), [], []);
    end

    function update = update(self, link, design, received, varargin)
      %UPDATE  Send one frame. For a channel made elsewhere: update(link, [], [], 'channel', H).
      if isfield(design, 'users')
        own = strncmp({design.users.design_id}, [link.link '@'], numel(link.link) + 1);
        if any(own)
          design = design.users(own);
        end
      end
      fields = rispilot.internal.refer(rispilot.internal.pairs(varargin), design);
      [fields.link, fields.received] = deal(link.link, received);
      if ~isfield(fields, 'frame')
        % An id makes a retry count once. This one leaves the caller's random stream alone.
        [~, unique_name] = fileparts(tempname());
        fields.frame = sprintf('%s-%.10f', unique_name, now());
      end
      update = self.post('/kernel/update', fields, link);
    end

    function kernel = link_kernel(self, link)
      %LINK_KERNEL  The kernel that a link has learned, in this client's orders.
      reply = self.call('GET', [self.path(link.link) '/kernel?encoding=base64'], [], link);
      kernel = reply.kernel;
    end

    function history = history(self, link)
      %HISTORY  A link's last 1,000 frames: columns of figures, and a cell of warnings for each.
      history = rispilot.internal.send(self.connection, 'GET', [self.path(link.link) '/history'], '');
      if ~iscell(history.warnings)
        history.warnings = cell(size(history.frames));
      end
      history.warnings(cellfun(@isempty, history.warnings)) = {{}};
    end

    function delete_link(self, link)
      %DELETE_LINK  Delete a link with all that it has learned.
      self.call('DELETE', self.path(link.link), [], link);
    end
  end

  methods (Access = private)
    function reply = post(self, path, fields, geometry)
      fields.encoding = 'base64';
      reply = self.call('POST', path, fields, geometry);
    end

    function reply = call(self, method, path, fields, geometry)
      body = '';
      if isstruct(fields)
        layout = rispilot.internal.layout(geometry, self.kernel_order, self.element_order);
        body = rispilot.internal.to_json(rispilot.internal.outgoing(fields, layout));
      end
      reply = rispilot.internal.send(self.connection, method, path, body);
      if isempty(geometry)
        geometry = reply;
      end
      layout = rispilot.internal.layout(geometry, self.kernel_order, self.element_order);
      reply = rispilot.internal.incoming(reply, layout);
      if isfield(reply, 'warnings')
        for index = 1:numel(reply.warnings)
          warning('rispilot:service', '%s', reply.warnings{index});
        end
      end
    end

    function path = path(~, id)
      path = ['/links/' sprintf('%%%02X', unicode2native(char(id), 'UTF-8'))];
    end
  end
end
